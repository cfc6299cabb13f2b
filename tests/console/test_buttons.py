"""The guard that keeps a stray click or tap from pressing a button that decides."""

import pytest
from playwright.async_api import expect

from tests.support.pages import middle_of, press


async def test_a_button_ignores_a_click_when_it_is_new_just_used_or_just_moved(page, clock):
    await page.goto("#/requests/none")
    await expect(page.get_by_role("heading", name="No such request")).to_be_visible()
    await clock.install()
    await clock.pause_at("2100-01-01")
    await page.evaluate(
        """async () => {
          const { arrange, guardedButton, h } = await import("./static/lib/dom.js");
          window.clicks = 0;
          const card = h("div.request", guardedButton("Pay", () => window.clicks++));
          const list = document.body.appendChild(h("div", card));
          window.push = () => arrange(list, [h("p", "Above"), card]);
        }"""
    )

    async def clicks_after(milliseconds):
        await clock.run_for(milliseconds)
        await page.get_by_role("button", name="Pay").click(force=True)
        await page.mouse.move(0, 0)
        return await page.evaluate("window.clicks")

    assert [await clicks_after(ms) for ms in (600, 600, 600, 600)] == [0, 1, 1, 2]
    await clock.run_for(2000)
    await page.evaluate("document.activeElement.blur(), window.push()")
    assert [await clicks_after(ms) for ms in (600, 600)] == [2, 3]


@pytest.mark.parametrize("cause", ["toast", "cover", "shift", "held"])
async def test_a_tap_counts_only_on_a_button_that_was_there_before_it(page, clock, cause):
    await page.goto("#/requests/none")
    await expect(page.get_by_role("heading", name="No such request")).to_be_visible()
    await clock.install()
    await clock.pause_at("2100-01-01")
    await page.evaluate(
        """async (cause) => {
          const { guardedButton, h, toast } = await import("./static/lib/dom.js");
          window.clicks = 0;
          const pay = guardedButton("Pay", () => window.clicks++);
          const card = document.body.appendChild(h("div.request", pay));
          Object.assign(card.style, { position: "fixed", inset: "auto 0 5.5rem" });
          window.shift = () => (card.style.bottom = "9rem");
          if (cause === "toast") toast("Approved");
          if (cause !== "cover") return;
          const cover = card.appendChild(h("div.overlay", { onclick: () => cover.remove() }));
          Object.assign(cover.style, { position: "absolute", inset: "0" });
        }""",
        cause,
    )
    pay = page.get_by_role("button", name="Pay")
    if cause == "held":
        await page.mouse.move(*await middle_of(pay))
        await page.mouse.down()
        await clock.run_for(1500)
        await page.mouse.up()
    else:
        await clock.run_for(1500)
        await page.mouse.move(0, 0)
        await page.mouse.down()
        await page.mouse.up()
        await clock.run_for(10)
        if cause == "shift":
            await page.evaluate("window.shift()")
        for _ in range(2):
            await page.mouse.click(*await middle_of(pay))
            await clock.run_for(100)
    assert await page.evaluate("window.clicks") == 0
    await clock.run_for(1500)
    await page.mouse.click(*await middle_of(pay))
    assert await page.evaluate("window.clicks") == 1


async def test_the_tests_press_again_when_a_button_moves_as_it_is_pressed(page):
    await page.goto("#/requests/none")
    await expect(page.get_by_role("heading", name="No such request")).to_be_visible()
    await page.evaluate(
        """async () => {
          const { coolDown } = await import("./static/lib/click-guard.js");
          const { guardedButton } = await import("./static/lib/dom.js");
          Object.assign(window, { clicks: 0, presses: 0 });
          const pay = document.body.appendChild(guardedButton("Pay", () => clicks++));
          addEventListener("pointerdown", () => presses++ || coolDown(pay), true);
        }"""
    )
    await press(page, "Pay")
    assert await page.evaluate("[presses > 1, clicks]") == [True, 1]
