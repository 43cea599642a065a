"""What the targets' inputs share. An input's first line may say which of a target's parsers the rest is for."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import TypeVar
from zlib import crc32

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[1]


def labelled(name: str, body: bytes) -> bytes:
    return name.encode() + b"\n" + body


def choose(data: bytes, choices: Mapping[str, T]) -> tuple[T, bytes]:
    """A damaged label still chooses something, so that no input is wasted."""
    label, _, body = data.partition(b"\n")
    name = label.decode("latin-1")
    return choices[name if name in choices else list(choices)[crc32(label) % len(choices)]], body


def reads(body: bytes) -> list[bytes]:
    """The body, cut at places that depend only on it."""
    random = Random(crc32(body))
    cuts = [random.randint(0, len(body)) for _ in range(random.choice([1, 3, 20]))]
    cuts += [at + 1 for cut in cuts if (at := body.find(random.choice([b"\r", b"\n"]), cut)) >= 0]
    if random.random() < 0.3:
        cuts += range(min(len(body), 4))
    return [body[start:end] for start, end in pairwise(sorted({0, *cuts, len(body)}))]


def recordings(dialect: str) -> list[bytes]:
    """The outside recordings, if they are beside the project."""
    files = sorted(ROOT.parent.glob(f"shared/c*/{dialect}/*"))
    return [file.read_bytes() for file in files if file.suffix != ".json"]
