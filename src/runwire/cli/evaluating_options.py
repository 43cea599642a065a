"""The options of `eval`, which are too many to stand beside the other commands'."""

from pathlib import Path
from typing import Any

import click

_OUTPUT = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
_COUNT = click.IntRange(1, 1000)
_NAMES: dict[str, Any] = {"multiple": True, "metavar": "NAME"}


def moment(text: str) -> int:
    from runwire.model import moments

    return moments.moment(text)


@click.command("eval")
@click.argument("file", required=False, type=click.Path(dir_okay=False, exists=True, allow_dash=True))
@click.option("--config", type=click.Path(path_type=Path), default="runwire.toml", show_default=True)
@click.option("--agent", metavar="NAME", help="Whose settings hold, and whose stored turns are picked.")
@click.option(
    "-b", "--backend", "backends", **_NAMES, help="Repeatable; the first is the baseline. Default: the agent's."
)
@click.option("--expect", multiple=True, metavar="JSON", help="Checks for every case, or a file with them. Repeatable.")
@click.option("--judge", metavar="NAME", help="The backend that answers `judge` checks.")
@click.option("--min-pass", type=click.FloatRange(0, 1), metavar="SHARE", help="With one backend, the default is 1.")
@click.option("--html", type=_OUTPUT, help="Write the answers side by side.")
@click.option("--json", type=_OUTPUT, help="Write all results. - is standard output.")
@click.option("--concurrency", type=_COUNT, metavar="N", default=4, show_default=True, help="Answers at a time.")
@click.option("--repeat", type=_COUNT, metavar="N", default=1, show_default=True, help="Tries of each case.")
@click.option("--timeout", type=float, metavar="SECONDS", default=120, show_default=True, help="For each answer.")
@click.option("--max-steps", type=_COUNT, metavar="N", default=10, show_default=True, help="Runs for one answer.")
@click.option("--recheck/--no-recheck", default=True, help="Try again where backends differ, to rule out chance.")
@click.option("--allow-tool", "allow_tools", **_NAMES, help="Really run this tool, or pattern. Repeatable.")
@click.option("--allow-backend", "allow_backends", **_NAMES, help="Let this backend run its own tools. Repeatable.")
@click.option("--any-arguments", **_NAMES, help="Give this tool's recorded result whatever it is asked. Repeatable.")
@click.option("--stored", is_flag=True, help="Pick stored turns in place of FILE. The next eight narrow them down.")
@click.option("--feedback", type=click.Choice(["bad", "good"], case_sensitive=False), help="Turns that got this.")
@click.option("--failed", is_flag=True, help="Turns in which a backend failed.")
@click.option("--from-backend", metavar="NAME", help="Turns that went to this backend.")
@click.option("--since", type=moment, metavar="TIME", help="As 24h, 7d or 2026-03-01.")
@click.option("--until", type=moment, metavar="TIME")
@click.option("--thread", "threads", multiple=True, metavar="ID", help="Turns of this thread. Repeatable.")
@click.option("--tenant", metavar="NAME", help="Turns of this tenant's threads.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="The most turns to pick. Default: 100.")
@click.option("--store", envvar="RUNWIRE_STORE", metavar="STORE", help="Default: the configuration's.")
@click.option("--save-cases", type=_OUTPUT, help="Write the picked turns as a file of cases, and run nothing.")
@click.option("-v", "--verbose", is_flag=True, help="Show the log, with agents' tracebacks.")
def eval_(**options: Any) -> None:
    """Try the cases in a JSON Lines FILE, or stored turns, on backends. The server may be running.

    The exit status is 0 for a pass, 1 for a failure and 2 for bad input.
    """
    from runwire.cli import evaluating

    evaluating.evaluate(**options)
