"""A chat at the terminal, with calls in the background."""

from tests.activities.follow_ups.cast import Desk, follow_up_of, order, waiting
from tests.cli.running import Shell


async def test_a_chat_asks_for_background_calls_and_shows_their_outcomes(site):
    turns = await site.host(Desk().agent)
    async with Shell(site.directory, site.env) as shell:
        chat = await shell.start("chat", "desk", "--conversation", "c")
        await chat.answer("> ", order("refund", amount=40))
        await chat.answer("in the background. Ctrl-D(?s:.*)edit: ", "y")
        await chat.answer(
            "A follow-up has come(?s:.*)Paid 40(?s:.*)\n> ", order("refund", amount=7)
        )
        await chat.expect("amount: 7(?s:.*)edit: ")
        chat.type("\x04")
        request_id = (await chat.expect(r"To answer: agentturn approve (\S+)\n(?s:.*)> "))[1]

        chat.type("Half a li")
        await chat.expect("li")
        [item] = await waiting(turns)
        await turns.decide(request_id, "approve", by="dana")
        await follow_up_of(turns, item.turn_id)
        chat.type("ne\n")
        await chat.expect("\nHalf a line\n(?s:.*)A follow-up has come(?s:.*)Paid 7(?s:.*)\n> ")
        chat.type("\x04")
        assert await chat.ended() == 0
