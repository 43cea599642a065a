"""What a reader may not see of an agent's runs."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from runwire.policy.hidden_state import Pointer, pointer_of

_NAMES = "reasoning, subagent:PATTERN, arguments:PATTERN, result:PATTERN, state or state:/json/pointer"


class Hidden(Struct, frozen=True, omit_defaults=True):
    reasoning: bool = False
    subagents: tuple[str, ...] = ()  # these three are patterns of names
    arguments: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    state: tuple[Pointer, ...] = ()
    client_tools: tuple[str, ...] = ()  # the agent's own, whose calls a thread's owner must see in order to run them

    @classmethod
    def parse(cls, names: Sequence[str]) -> "Hidden":
        """Raises `ValueError`."""
        given: dict[str, list[str]] = {"subagent": [], "arguments": [], "result": [], "state": []}
        for name in names:
            kind, _, what = name.partition(":")
            if name == "state" or (kind in given and what and what == what.strip()):
                given[kind].append(what)
            elif name != "reasoning":
                raise ValueError(f"{name!r} names nothing that can be hidden. Use {_NAMES}.")
        patterns = tuple(given["subagent"]), tuple(given["arguments"]), tuple(given["result"])
        return cls("reasoning" in names, *patterns, tuple(map(pointer_of, given["state"])))

    @property
    def spans_runs(self) -> bool:
        """Whether an earlier run can decide what is hidden in a later one."""
        return bool(self.subagents or self.arguments or self.results or self.state)


NOTHING = Hidden()
ALL_THAT_CAN_BE = Hidden(True, ("*",), ("*",), ("*",), ((),))


def strictest(rules: Sequence[Hidden]) -> Hidden:
    """Hides whatever any of them does."""
    exempt = [set(hidden.client_tools) for hidden in rules if hidden.spans_runs]
    return Hidden(
        any(hidden.reasoning for hidden in rules),
        tuple(sorted({pattern for hidden in rules for pattern in hidden.subagents})),
        tuple(sorted({pattern for hidden in rules for pattern in hidden.arguments})),
        tuple(sorted({pattern for hidden in rules for pattern in hidden.results})),
        tuple(sorted({pointer for hidden in rules for pointer in hidden.state})),
        tuple(sorted(set.intersection(*exempt))) if exempt else (),
    )


def fits(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)
