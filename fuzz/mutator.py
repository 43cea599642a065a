"""Changing an input so that it mostly stays JSON, since changes to single bytes seldom get past the syntax."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import deepcopy
from random import Random
from typing import Any

ODD = [
    *(None, True, False, 0, 1, -1, 2, 0.5, 1e308, 10**9, 2**63, 10**30, "", " ", "0", "-1", "a", "a/b", "a:b", "/"),
    *([], {}, [None], [[]], [{}], [""], {"": None}, "{}", "[", "null", "\0", "\ud83c", "\udf89", "é²٣", "\n", "~"),
    *("9" * 4400, "x" * 300, "<think>", "</think>", "http://[", "data:", "data:;base64,=", "[" * 1100),
    *(json.loads("[" * depth + "]" * depth) for depth in (120, 127, 140)),
]


class Mutator:
    """Takes its keys and values from the seeds."""

    def __init__(self, seeds: list[bytes], mutate_bytes: Callable[[bytes, int], bytes]) -> None:
        self._mutate_bytes = mutate_bytes
        self._lines: defaultdict[bytes, list[bytes]] = defaultdict(list)  # by their seed's first line
        self._values: defaultdict[Any, list[Any]] = defaultdict(list)  # by their key
        for seed in seeds:
            lines = _records(seed)
            self._lines[b"".join(lines[:1])] += lines[1:]
            for parent, key in (place for line in lines for place in _places(_parsed(line)[1])):
                self._values[key].append(parent[key])

    def __call__(self, data: bytes, max_size: int, seed: int) -> bytes:
        random, lines = Random(seed), _records(data)
        if len(lines) < 2 or random.random() < 0.2:
            return self._mutate_bytes(data, max_size)
        at = random.randrange(1, len(lines))
        match random.randrange(10):
            case 0:
                del lines[at : at + random.choice([1, 1, 5])]
            case 1:
                lines.insert(at, random.choice(lines[1:]))
            case 2:
                lines.insert(at, random.choice(self._lines.get(lines[0]) or lines))
            case _:
                lines[at] = self._changed(lines[at], random)
        return b"".join(lines)[:max_size]

    def _changed(self, line: bytes, random: Random) -> bytes:
        before, value, after = _parsed(line)
        if not (places := list(_places(value))):
            return self._mutate_bytes(line, len(line) + 16)
        parent, key = random.choice(places)
        match random.randrange(8):
            case 0:
                del parent[key]
            case 1 | 2:
                parent[key] = random.choice(ODD)
            case 3 if isinstance(parent[key], str):
                text = parent[key].encode(errors="replace") or b" "
                parent[key] = self._mutate_bytes(text, len(text) + 16).decode(errors="replace")
            case 4 if isinstance(parent, list):
                parent.append(parent[key])
            case 4 | 5 if isinstance(parent, dict):  # a field that goes with these elsewhere
                _, other, _ = _parsed(random.choice(random.choice(list(self._lines.values())) or [line]))
                alike = [(near, name) for near, name in _places(other) if isinstance(near, dict) and key in near]
                near, name = random.choice(alike or places)
                parent[str(name)] = deepcopy(near[name])
            case _:
                parent[key] = random.choice(self._values.get(key) or ODD)
        return before + json.dumps(value, separators=(",", ":")).encode() + after


def _records(data: bytes) -> list[bytes]:
    """Lines, but an SSE event's name and blank line stay with its data."""
    return re.findall(rb"(?:event:.*\n)?.+\n?(?:id:.*\n)?[\r\n]*|\n", data)


def _parsed(line: bytes) -> tuple[bytes, Any, bytes]:
    start = re.search(rb"[{\[]|$", line).start()
    try:
        text = line[start:].decode()
        value, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return line, None, b""
    return line[:start], value, text[end:].encode()


def _places(value: Any, depth: int = 12) -> Iterator[tuple[Any, Any]]:
    if depth and isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key], depth - 1)
