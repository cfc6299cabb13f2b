"""Files for tests, and what became of them."""

import random

from sqlalchemy import select

from agentturn import Media
from agentturn.journal.db import tables


def content(size, seed=0):
    return random.Random(seed).randbytes(size)


def pdf(size, seed=0):
    return Media.from_bytes(content(size, seed), "application/pdf", f"{seed}.pdf")


def seen(request):
    return [part for message in request.messages for part in message.media]


async def stored(turns):
    """The ids of the files of which the journal has any part."""
    found = await turns._journal.read(lambda tx: tx.execute(select(tables.parts.c.id)).all())
    return {row.id.partition("@")[0] for row in found if "@" in row.id}
