"""One measurement, and how it is shown."""

from dataclasses import dataclass

HEADING = "| What | Figure | Beside it | Ratio | Target |\n|---|--:|---|--:|---|"


@dataclass(frozen=True)
class Figure:
    """`baseline` is the same measurement, in the same unit and the same run, of whatever `beside` names."""

    what: str
    value: float
    unit: str
    beside: str = ""
    baseline: float | None = None
    at_most: float | None = None
    at_least: float | None = None
    ratio_at_most: float | None = None
    ratio_at_least: float | None = None

    @property
    def ratio(self):
        return self.value / self.baseline if self.baseline else None

    def targets(self):
        """Each in words, and whether it is met."""
        for value, unit, least, most in [
            (self.value, self.unit, self.at_least, self.at_most),
            (self.ratio, "times", self.ratio_at_least, self.ratio_at_most),
        ]:
            if least is not None:
                yield f"at least {number(least)} {unit}", value is not None and value >= least
            if most is not None:
                yield f"at most {number(most)} {unit}", value is not None and value <= most

    def row(self):
        beside = self.beside if self.baseline is None else f"{self.beside}: {number(self.baseline)}"
        ratio = "" if self.ratio is None else number(self.ratio)
        targets = "; ".join(words if is_met else f"**missed**: {words}" for words, is_met in self.targets())
        return f"| {self.what} | {number(self.value)} {self.unit} | {beside} | {ratio} | {targets} |"


def growth(what, unit, usual, tenfold):
    """What ten times the size costs. Both costs are of the whole, and not of one token or byte."""
    return Figure(f"{what}, at ten times the size", tenfold, unit, "the usual size", usual, ratio_at_most=12)


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
