"""Whether a backend is worse than the baseline, or only unlucky."""

from collections.abc import AsyncIterator, Awaitable, Callable

from runwire.evals.results import Row, Verdict
from runwire.evals.statistics import compare_paired, confidence_for

FALSE_ALARMS = 0.01  # for each of the two tests: the chance that it calls any of several equal backends worse
_MOST_RECHECKED = 20  # cases

# Tries a row's case once more on a backend, and says whether that went well.
Again = Callable[[int, str], Awaitable[bool]]


async def verdict_on(candidate: str, baseline: str, rows: list[Row], again: Again | None) -> tuple[Verdict, str]:
    pairs = [
        (ours.is_fine, theirs.is_fine)
        for row in rows
        for ours, theirs in zip(row.trials[candidate], row.trials[baseline], strict=True)
    ]
    lost, won = pairs.count((False, True)), pairs.count((True, False))
    counts = f"They differed in {lost + won} of {len(pairs)} tries"
    counts += f": {baseline} passed {lost} of those, and {candidate} {won}." if lost + won else "."
    if lost == won:
        return "not told apart", counts
    verdict: Verdict = "worse" if lost > won else "better"
    candidates = len(rows[0].trials) - 1
    if compare_paired(pairs, confidence_for(candidates, 2 * FALSE_ALARMS)):  # half of its alarms say "better"
        return verdict, counts
    ahead, behind = (baseline, candidate) if lost > won else (candidate, baseline)
    times = times_in_a_row(len(rows) * candidates)
    losses = _firm_differences(rows, ahead, behind, times, again)
    if not (row := await anext(losses, None)):
        return "not told apart", counts
    # Backends that each have cases of their own are only different, unless one has over twice as many.
    async for _ in _firm_differences(rows, behind, ahead, times, again):
        if not (await anext(losses, None) and await anext(losses, None)):
            return "not told apart", counts
    return verdict, f"{counts} On {row.id}, {ahead} passed and {behind} failed {times} times in a row."


def times_in_a_row(cases: int) -> int:
    """Of two equal backends, a given one passes where the other fails at most one time in four."""
    times = 1
    while cases / 4**times > FALSE_ALARMS:
        times += 1
    return times


async def _firm_differences(
    rows: list[Row], ahead: str, behind: str, times: int, again: Again | None
) -> AsyncIterator[Row]:
    """A few cases are too few for the sign test, but a difference that is no accident comes back."""
    repeats = len(rows[0].trials[ahead])
    suspects = [at for at, row in enumerate(rows) if (row.fine(ahead), row.fine(behind)) == (repeats, 0)]
    for at in suspects[:_MOST_RECHECKED]:
        for _ in range(times - repeats):
            if not again or await again(at, behind) or not await again(at, ahead):
                break
        else:
            yield rows[at]
