"""An agent's masks, content filters and event hook, from its settings."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from runwire.backends.settings import ConfigError, imported, nearest
from runwire.policy import masks
from runwire.policy.filters import Filters, TextHook
from runwire.policy.finders import BLOCKED, FILTERED, SECRET, Patterns
from runwire.policy.policy import Policy
from runwire.policy.regexes import Regex
from runwire.policy.words import Words
from runwire.runtime.hooks import guarded

_NAME = re.compile(r"[\w-]{1,40}", re.ASCII)


class FilterSettings(Struct, forbid_unknown_fields=True):
    words: list[str] = []
    words_file: str | None = None
    patterns: list[str] = []
    hook: Any = None  # an async function, or its import path
    on: Literal["input", "output", "both"] = "both"
    action: Literal["mask", "end"] = "end"


class PolicySettings(Struct, forbid_unknown_fields=True, kw_only=True):
    mask: list[str] = []
    mask_secrets: bool = True
    mask_patterns: dict[str, str] = {}
    unmasked: dict[str, list[str]] = {}
    filters: list[FilterSettings] = []
    event_hook: Any = None


def policy_of(settings: PolicySettings) -> Policy:
    policy = Policy(_masks(settings), event_hook=hook_of(settings.event_hook, "event_hook"))
    for n, given in enumerate(settings.filters):
        where, name = f"filters[{n}]", BLOCKED if given.action == "end" else FILTERED
        words = given.words + (_lines(given.words_file, f"{where}.words_file") if given.words_file else [])
        rules: list[Regex | Words] = [Words(name, words)] if any(map(str.strip, words)) else []
        rules += [_regex(pattern, f"{where}.patterns[{m}]") for m, pattern in enumerate(given.patterns)]
        hook = hook_of(given.hook, f"{where}.hook")
        if not (rules or hook):
            raise ConfigError(f"{where}: it needs some words, patterns or a hook.")
        for side, filters in _sides(policy):
            if given.on in (side, "both"):
                filters.patterns.extend((name, rule) for rule in rules)
                filters.hooks.extend([_on_side(hook, side)] if hook else [])
    with _naming("filters"):  # now, and not at the first run
        for each in (policy.masks, policy.input_masks, policy.output_masks):
            each.finders()
    return policy


def hook_of(given: Any, key: str) -> Any:
    hook = imported(given) if isinstance(given, str) else given
    if hook is not None and not inspect.iscoroutinefunction(hook):
        raise ConfigError(f"{key}: it must be an async function.")
    return hook


def _masks(settings: PolicySettings) -> masks.Masks:
    for name in settings.mask_patterns:
        if not _NAME.fullmatch(name) or name in (*masks.BUILT_IN, FILTERED, BLOCKED):
            raise ConfigError(f"mask_patterns: {name!r} is taken, or is not a name of letters, digits, _ and -.")
    own = [(name, _regex(pattern, f"mask_patterns.{name}")) for name, pattern in settings.mask_patterns.items()]
    known = [*masks.BUILT_IN, *settings.mask_patterns]
    for key, names in (("mask", settings.mask), *((f"unmasked.{k}", v) for k, v in settings.unmasked.items())):
        for name in (name for name in names if name not in known):
            raise ConfigError(f"{key}: there is no mask {name!r}. {nearest(name, known)}")
    built_in = {*settings.mask, *[SECRET] * settings.mask_secrets}.intersection(masks.BUILT_IN)
    return masks.Masks(built_in, own, settings.unmasked)


def _sides(policy: Policy) -> list[tuple[str, Filters]]:
    return [("input", policy.input), ("output", policy.output)]


def _on_side(hook: Callable[[str, str], Awaitable[Any]], side: str) -> TextHook:
    async def judge(text: str) -> str | None:
        verdict = await hook(text, side)
        if verdict is not None and not isinstance(verdict, str):
            raise TypeError(f"A filter's hook returns text or None, not {type(verdict).__name__}.")
        return verdict

    return lambda text: guarded(judge(text), "content filter")


def _regex(pattern: str, key: str) -> Regex:
    with _naming(key):
        regex = Regex(pattern)
        Patterns([(key, regex)])
        return regex


def _lines(path: str, key: str) -> list[str]:
    try:
        return Path(path).read_text("utf-8-sig").splitlines()
    except OSError as error:
        raise ConfigError(f"{key}: {path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError(f"{key}: {path} is not UTF-8 text. Save it as UTF-8.") from None


@contextmanager
def _naming(key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ConfigError(f"{key}: {error}.") from None
