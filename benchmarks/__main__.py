"""Measures runwire, and prints each figure as a row of a Markdown table.

An area is any module here with a function `figures()`, which yields each `Figure` and may be async. Without a NAME,
all but the soak are run. The status is 1 if one of them could not be measured;
a missed target is only marked.
"""

import asyncio
import inspect
import json
import re
import subprocess
import sys
import tempfile
import time
import traceback
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import click

from benchmarks.figure import HEADING

HERE = Path(__file__).parent
SOAK = "soak"
# They are read and not imported, so that one whose needs are missing stops no other.
AREAS = [
    ".".join(file.relative_to(HERE).with_suffix("").parts)
    for file in sorted(HERE.rglob("*.py"))
    if re.search(r"^(async )?def figures\(", file.read_text(), re.MULTILINE)
]


def measure_here(name, rows, minutes):
    def show(figure):
        print(figure.row(), flush=True)
        rows.append(asdict(figure))

    async def show_all(figures):
        async for figure in figures:
            show(figure)

    print(f"\n## {name}\n\n{HEADING}", flush=True)
    began = time.monotonic()
    try:
        figures = import_module(f"benchmarks.{name}").figures(*[minutes] if name == SOAK else [])
        if inspect.isasyncgen(figures):
            asyncio.run(show_all(figures))
        else:
            for figure in figures:
                show(figure)
    except Exception:
        traceback.print_exc()
        return False
    print(f"\n{name} took {time.monotonic() - began:.0f} s.", file=sys.stderr)
    return True


def measure_apart(name, rows, minutes):
    """So that no area inherits another's memory, imports or choice of core."""
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "figures.json")
        status = subprocess.call([sys.executable, "-m", "benchmarks", name, "--save", saved, f"--minutes={minutes}"])
        rows += load(saved).get(name, [])
    return status == 0


def load(file):
    return json.loads(file.read_text()) if file.exists() else {}


@click.command(help=__doc__, epilog=f"The areas: {', '.join(AREAS)}.")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=click.Choice(AREAS))
@click.option("--minutes", default=15.0, show_default=True, help="The length of the soak.")
@click.option("--save", type=click.Path(path_type=Path), help="A JSON file. It keeps its figures of other areas.")
def main(names, minutes, save):
    names, failed = names or [name for name in AREAS if name != SOAK], []
    measure = measure_here if len(names) == 1 else measure_apart
    for name in names:
        if not measure(name, rows := [], minutes):
            failed.append(name)
        if save:
            save.write_text(json.dumps(load(save) | {name: rows}, indent=1, ensure_ascii=False))
    if failed:
        raise click.ClickException(f"could not measure {', '.join(failed)}")


if __name__ == "__main__":
    main()
