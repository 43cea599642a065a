"""Runs one target under atheris. It goes on past a finding, and keeps the shortest input of each kind."""

import signal
import subprocess
import sys
import traceback
from hashlib import sha1
from importlib import import_module
from pathlib import Path

import click

from fuzz.inputs import ROOT
from fuzz.mutator import Mutator
from fuzz.targets import NAMES

MAX_INPUT = 8192
SLOW = 2  # seconds of CPU for one input


class TooSlow(BaseException):
    """Not an `Exception`, which the code under test might catch."""


@click.command()
@click.argument("target", type=click.Choice(NAMES))
@click.argument("seconds", type=click.IntRange(1))
@click.option("--inner", is_flag=True, hidden=True)
def main(target: str, seconds: int, inner: bool) -> None:
    folder = ROOT / ".cache/fuzz" / target
    if inner:
        fuzz(target, seconds, folder)
    for old in folder.glob("findings/*"):
        old.rename(folder / "corpus" / old.name)  # so that it is found again, unless it has been fixed
    # libFuzzer ends its process itself, so the findings are counted from outside.
    status = subprocess.call([sys.executable, "-m", "fuzz", target, str(seconds), "--inner"])
    findings = sorted(folder.glob("findings/*"))
    click.echo("\n".join([f"{len(findings)} findings", *map(str, findings)]))
    sys.exit(status or bool(findings))


def fuzz(name: str, seconds: int, folder: Path) -> None:
    import atheris

    with atheris.instrument_imports(include=["runwire"]):
        target = import_module(f"fuzz.targets.{name}")
        seeds = [seed for seed in target.seeds() if len(seed) <= MAX_INPUT]
    corpus, findings = folder / "corpus", folder / "findings"
    for made in (corpus, findings):
        made.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (corpus / sha1(seed).hexdigest()).write_bytes(seed)

    def check(data: bytes) -> None:
        signal.setitimer(signal.ITIMER_VIRTUAL, SLOW)
        try:
            target.check(data)
        except (Exception, TooSlow) as error:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            keep(data, error, findings)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    signal.signal(signal.SIGVTALRM, too_slow)
    flags = [f"-max_total_time={seconds}", f"-max_len={MAX_INPUT}", f"-artifact_prefix={findings}/", "-timeout=60"]
    known = [file.read_bytes() for file in corpus.iterdir()]
    mutator = Mutator(known, lambda data, size: atheris.Mutate(data, size))  # `Fuzz` replaces `Mutate`
    atheris.Setup(["fuzz", str(corpus), "-verbosity=0", "-print_final_stats=1", *flags], check, custom_mutator=mutator)
    atheris.Fuzz()


def too_slow(*_: object) -> None:
    raise TooSlow


def keep(data: bytes, error: BaseException, findings: Path) -> None:
    """Two errors are of a kind if they are of one type, and come from the same last lines of this project."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(str(ROOT))]
    place = "-".join(f"{Path(frame.filename).stem}{frame.lineno}" for frame in frames[-2:])
    file = findings / f"{type(error).__name__}-{'' if isinstance(error, TooSlow) else place}"
    if not file.exists():
        traceback.print_exception(error)
    if not file.exists() or len(data) < file.stat().st_size:
        file.write_bytes(data)


main()
