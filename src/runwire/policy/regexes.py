"""From a regular expression, the one that finds where a match may be under way at the end of a text."""

import re
import warnings
from re import _parser  # type: ignore[attr-defined]
from typing import Any

Items = Any  # a sequence of (operation, argument), as Python's own parser gives them

_CHARACTERS = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
_REPEATS = {"MAX_REPEAT": "", "MIN_REPEAT": "?"}
_LOOKS = {"ASSERT": "=", "ASSERT_NOT": "!"}
_PLACES = {"AT_BOUNDARY": r"\b", "AT_NON_BOUNDARY": r"\B", "AT_BEGINNING": "(?m:^)", "AT_END": "(?m:$)"}
_CLASSES = {"DIGIT": r"\d", "NOT_DIGIT": r"\D", "SPACE": r"\s", "NOT_SPACE": r"\S", "WORD": r"\w", "NOT_WORD": r"\W"}


class Regex:
    """Its forms have no groups, and are in the syntax that Python and RE2 share, apart from any lookarounds."""

    def __init__(self, source: str) -> None:
        """Raises `ValueError`."""
        try:
            with warnings.catch_warnings(action="error"):
                items = _parser.parse(source)
        except (re.error, Warning, OverflowError, RecursionError) as error:
            raise ValueError(f"it is not a regular expression: {error}") from None
        shortest, self.longest = items.getwidth()
        if not shortest:
            raise ValueError("it matches the empty text")
        if flags := items.state.flags & (re.IGNORECASE | re.DOTALL):
            items = [("SUBPATTERN", (None, flags, 0, items))]
        self.whole = _whole(items)
        self.loose = _whole(items, loose=True)  # finds no less, and has no lookarounds
        self.begun = _waiting(
            items, False, first=True
        )  # what it may have read when it needs one more character to decide
        self.loosely_begun = _waiting(items, True, first=True)


def _whole(items: Items, *, loose: bool = False) -> str:
    return "".join(_item(str(operation), argument, loose) for operation, argument in items)


def _item(operation: str, argument: Any, loose: bool = False) -> str:
    match operation:
        case "LITERAL":
            return re.escape(chr(argument))
        case "NOT_LITERAL":
            return f"[^{re.escape(chr(argument))}]"
        case "ANY":
            return "."
        case "IN":
            return f"[{_whole(argument)}]"
        case "NEGATE":
            return "^"
        case "RANGE":
            return "-".join(re.escape(chr(code)) for code in argument)
        case "CATEGORY":
            return _CLASSES[str(argument).removeprefix("CATEGORY_")]
        case "BRANCH":
            return f"(?:{'|'.join(_whole(way, loose=loose) for way in argument[1])})"
        case "SUBPATTERN":
            return _flagged(argument, _whole(argument[3], loose=loose))
        case "MAX_REPEAT" | "MIN_REPEAT":
            least, most, repeated = argument
            return _repeated(_whole(repeated, loose=loose), least, _most(most, loose)) + _REPEATS[operation]
        case "AT" if str(argument) in _PLACES:
            return _PLACES[str(argument)]
        case "ASSERT" | "ASSERT_NOT":
            return "" if loose else f"(?{'<' * (argument[0] < 0)}{_LOOKS[operation]}{_whole(argument[1])})"
    raise ValueError(r"it may not have \A, \Z, a reference to a group, or an atomic or possessive part")


def _waiting(items: Items, loose: bool, *, first: bool = False) -> str | None:
    """With `first`, the way in which nothing has been read is left out. None if it never looks ahead."""
    steps = [(str(operation), argument) for operation, argument in items]
    reads = next((n for n, (operation, _) in enumerate(steps) if operation != "AT" and operation not in _LOOKS), 0)
    later = None
    for n, (operation, argument) in reversed(list(enumerate(steps))):
        past = None if later is None else _item(operation, argument, loose) + later
        later = _either(_within(operation, argument, loose, first and n <= reads), past)
    return later


def _within(operation: str, argument: Any, loose: bool, first: bool) -> str | None:
    if operation in _CHARACTERS or operation == "AT":
        return None if first else ""
    if operation in _LOOKS:
        return _waiting(argument[1], loose, first=first) if argument[0] > 0 else None
    if operation == "BRANCH":
        return _either(*(_waiting(way, loose, first=first) for way in argument[1]))
    if operation == "SUBPATTERN":
        inner = _waiting(argument[3], loose, first=first)
        return None if inner is None else _flagged(argument, inner)
    _, most, repeated = argument
    if (inner := _waiting(repeated, loose)) is None or most < 2:
        return _waiting(repeated, loose, first=first)
    most = _most(most, loose)
    again = (
        _repeated(_whole(repeated, loose=loose), int(first), most if most == _parser.MAXREPEAT else most - 1) + inner
    )
    return _either(_waiting(repeated, loose, first=True), again) if first else again


def _either(*ways: str | None) -> str | None:
    possible = list(dict.fromkeys(way for way in ways if way is not None))
    return f"(?:{'|'.join(possible)})" if len(possible) > 1 else next(iter(possible), None)


def _most(most: int, loose: bool) -> int:
    return int(_parser.MAXREPEAT) if loose and most > 8 else most  # counting takes a DFA many states


def _repeated(source: str, least: int, most: int) -> str:
    return f"(?:{source}){{{least},{'' if most == _parser.MAXREPEAT else most}}}"


def _flagged(group: Any, source: str) -> str:
    on, off = ("i" * bool(flags & re.IGNORECASE) + "s" * bool(flags & re.DOTALL) for flags in group[1:3])
    return f"(?{on}{'-' * bool(off)}{off}:{source})"
