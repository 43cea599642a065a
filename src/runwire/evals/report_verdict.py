"""Whether two backends of an agent differ."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Literal

from msgspec import Struct

from runwire.evals.report_figures import FIGURES, FigureName
from runwire.evals.statistics import Interval, Mean, Quantile, Share, compare, compare_means, confidence_for
from runwire.model.cells import terminal_cell

Sample = Share | Mean | Quantile
Verdict = Literal["worse", "better", "mixed", "noDifference", "tooFew"]

FALSE_ALARMS = 0.01  # the chance that any two of an agent's backends are told apart, if all are equal
ENOUGH_THREADS = 30  # for a mean to be near normal, and for "no difference" to mean anything
LONG_THREAD = 100  # runs
_LEAST_GAP = 0.05  # of the larger value. With enough runs, any two machines differ by less
_JUDGED: list[FigureName] = [name for name, figure in FIGURES.items() if figure.worse]


class Comparison(Struct, rename="camel"):
    """Of a backend with one that has had more runs. Cost stands apart from the verdict."""

    backend: str
    baseline: str
    verdict: Verdict
    worse: list[FigureName]
    better: list[FigureName]
    cost: Literal["higher", "lower"] | None
    summary: str


@dataclass(frozen=True, eq=False)
class Evidence:
    backend: str
    threads: int
    samples: dict[FigureName, Sample]

    @property
    def worth(self) -> float:
        """As how many threads of equal length."""
        runs = self.samples.get("runs")
        return runs.sums.groups if isinstance(runs, Share) else 0


def comparisons(backends: list[Evidence], without_long_threads: bool = False) -> list[Comparison]:
    """Of every pair. The busiest backend comes first."""
    pairs = list(combinations(backends, 2))
    confidence = confidence_for(len(pairs) * (len(_JUDGED) + 1), FALSE_ALARMS)

    @cache
    def interval(evidence: Evidence, name: FigureName) -> Interval | None:
        sample = evidence.samples.get(name)
        is_too_small = isinstance(sample, Mean) and sample.sums.groups < ENOUGH_THREADS
        return None if sample is None or is_too_small else sample.interval(confidence)

    def judge(baseline: Evidence, other: Evidence) -> Comparison:
        def sign(name: FigureName) -> int:
            first, second = interval(other, name), interval(baseline, name)
            if first is None or second is None:
                return 0
            figure = FIGURES[name]
            least = 0 if figure.kind == "share" else max(figure.least_gap, _LEAST_GAP * max(first.value, second.value))
            if abs(first.value - second.value) <= least:
                return 0
            one, another = other.samples[name], baseline.samples[name]
            if isinstance(one, Mean) and isinstance(another, Mean):
                return compare_means(one, another, confidence)
            return compare(first, second)

        signs = {name: sign(name) * FIGURES[name].worse for name in _JUDGED}
        worse, better = ([name for name in signs if signs[name] == wanted] for wanted in (1, -1))
        verdict: Verdict = "tooFew" if min(baseline.worth, other.worth) < ENOUGH_THREADS else "noDifference"
        if worse or better:
            verdict = "mixed" if worse and better else "worse" if worse else "better"
        dearer = sign("cost")
        cost: Literal["higher", "lower"] | None = "higher" if dearer > 0 else "lower" if dearer else None
        found = Comparison(other.backend, baseline.backend, verdict, worse, better, cost, "")
        found.summary = _summary(found)
        if without_long_threads:
            found.summary += f" This leaves out threads of over {LONG_THREAD} runs."
        return found

    return [judge(*pair) for pair in pairs]


def shown(name: str) -> str:
    """Of an agent or a backend."""
    return terminal_cell(name) or "(unnamed)"


def _summary(found: Comparison) -> str:
    backend, baseline = shown(found.backend), shown(found.baseline)
    worse, better = _listed(found.worse), _listed(found.better)
    verdict = {
        "worse": f"{backend} is worse than {baseline} in {worse}.",
        "better": f"{backend} is better than {baseline} in {better}.",
        "mixed": f"{backend} is better than {baseline} in {better}, but worse in {worse}.",
        "noDifference": f"No difference shows between {backend} and {baseline}.",
        "tooFew": f"There are too few threads to tell {backend} from {baseline}.",
    }[found.verdict]
    dearer = "more" if found.cost == "higher" else "less"
    return f"{verdict} A run costs {dearer} on {backend}." if found.cost else verdict


def _listed(names: list[FigureName]) -> str:
    labels = [FIGURES[name].label for name in names if not (name == "firstTokenP95" and "firstToken" in names)]
    return " and ".join(filter(None, [", ".join(labels[:-1]), *labels[-1:]]))
