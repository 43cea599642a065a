"""Draws the streams that each server holds, from the figures that `python -m benchmarks --save FILE` keeps."""

import json
from html import escape
from pathlib import Path

import click

from benchmarks.server import ROOT

PACE = ", at 50 tokens a second"
TITLE = "Live streams that one core holds, at 50 tokens a second"
WIDTH, LEFT, LONGEST, TOP, ROW = 720, 220, 440, 52, 32
# It has a ground of its own, since a page's theme need not be the system's.
STYLE = """
text { font: 14px system-ui, sans-serif; fill: #1f2328; dominant-baseline: middle }
.title { font-weight: 600; font-size: 16px } .ground { fill: #ffffff } .peer { fill: #8c959f } .own { fill: #0969da }
@media (prefers-color-scheme: dark) { text { fill: #e6edf3 } .ground { fill: #0d1117 } .own { fill: #4493f8 } }
"""


def bars(held):
    for n, (name, streams) in enumerate(sorted(held.items(), key=lambda pair: -pair[1])):
        y, length = TOP + n * ROW, round(LONGEST * streams / max(held.values()))
        kind = "own" if name.startswith("runwire") else "peer"
        yield f'<text x="{LEFT - 10}" y="{y + 11}" text-anchor="end">{escape(name)}</text>'
        yield f'<rect class="{kind}" x="{LEFT}" y="{y}" width="{length}" height="22" rx="2"/>'
        yield f'<text x="{LEFT + length + 8}" y="{y + 11}">{streams:,}</text>'


def draw(held):
    height = TOP + ROW * len(held) + 8
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}" role="img">',
        f"<title>{TITLE}</title><style>{STYLE}</style>",
        f'<rect class="ground" width="{WIDTH}" height="{height}" rx="6"/>',
        f'<text class="title" x="16" y="26">{TITLE}</text>',
    ]
    return "\n".join([*lines, *bars(held), "</svg>\n"])


@click.command(help=__doc__)
@click.argument("file", type=click.File())
@click.option("--to", type=click.Path(path_type=Path), default=ROOT / "docs/images/streams.svg")
def main(file, to):
    rows = [row for area in json.load(file).values() for row in area if row["unit"] == "streams"]
    held = {row["what"].removesuffix(PACE): row["value"] for row in rows if row["what"].endswith(PACE)}
    if not any(held.values()):
        raise click.ClickException(f"{file.name} has no figure of streams held. Save those of the relay in it.")
    to.write_text(draw(held))


if __name__ == "__main__":
    main()
