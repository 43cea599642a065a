"""The TypeScript client's size, and its time to fold a long answer beside the AI SDK's and AG-UI's clients."""

import json
import subprocess

from benchmarks.figure import Figure
from benchmarks.server import ROOT


def figures():
    for line in subprocess.check_output(["node", ROOT / "benchmarks/web/run.mjs"]).splitlines():
        yield Figure(**json.loads(line))
