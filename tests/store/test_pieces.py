"""Payloads that a store takes in pieces, before their commit."""

import contextvars

import pytest

from runwire import aside
from runwire.model import events as ev
from runwire.model.payloads import digest, inline
from runwire.store import pieces
from runwire.store.base import StoreError
from tests.store.test_payloads import everything, image, thread_of

DATA, URL = image(100_000)
PIECES = 4


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE", len(DATA) // PIECES + 1)
    monkeypatch.setattr(aside, "_load", contextvars.ContextVar("load", default=aside.HEAVY))


def showing():
    return thread_of(ev.BlockStarted("b", "m", "image", url=URL))


async def append(log, events):
    async with log.staging("t", events):
        await log.store.tidy()  # which must leave them alone
        await log.append({"t": events})


async def tidy(place, log):
    """PostgreSQL waits a day, and looks once a minute."""
    if place.is_shared:
        await place.sql("UPDATE pieces SET made = made - interval '25 hours'")
        log.store._next_tidy = 0
    await log.store.tidy()


async def pieces_in(place):
    [(count,)] = await place.sql("SELECT count(*) FROM pieces")
    return count


async def test_they_outlive_a_crash_are_stored_once_and_go_with_their_thread(place):
    log, again = await place.open(), ev.BlockStarted("c", "m", "image", url=URL, seq=3, thread_id="t", run_id="r")
    await append(log, showing())
    await append(log, [again])
    await place.crash(log)
    await tidy(place, log := await place.open())
    assert list(map(inline, await everything(log))) == [*showing(), inline(again)]
    assert await pieces_in(place) == PIECES
    assert [await log.store.place_of("t", hash) for hash in (digest(DATA), digest(b""))] == [3, 0]
    await log.erase(["t"])
    await log.store.finish_erasing()
    assert await pieces_in(place) == 0


@pytest.mark.parametrize("crashes", [False, True])
async def test_those_that_no_commit_took_cannot_be_read_and_are_deleted(place, crashes):
    log = await place.open()
    await log.store.tidy()
    async with log.staging("t", showing()):
        assert await pieces_in(place) == PIECES
        assert not any(DATA[:32] in data for (data,) in await place.sql("SELECT data FROM pieces"))
        if crashes:
            await place.crash(log)
            log = await place.open()
    await tidy(place, log)
    assert await pieces_in(place) == 0


@pytest.mark.parametrize(
    "damage", ["DELETE FROM pieces WHERE place = 1", "UPDATE pieces SET data = substr(data, 2) WHERE place = 1"]
)
async def test_a_lost_or_damaged_piece_is_noticed(place, damage):
    await append(log := await place.open(), showing())
    await place.sql(damage)
    with pytest.raises(StoreError, match="damaged: the payload"):
        await everything(log)
