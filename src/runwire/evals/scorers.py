"""Checking an answer against what is expected of it."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from threading import Thread
from typing import Any

import msgspec
from jsonschema.exceptions import best_match
from msgspec import UNSET, Struct

from runwire.evals.cases import Case
from runwire.evals.expectations import Expect, ExpectedCall, listed
from runwire.model import jsontext
from runwire.model.events import Error, Usage
from runwire.model.view import Message, ToolCall

Scorer = Callable[["Answer"], Any]

_FENCED = re.compile(r"```(?:json)?[ \t]*\r?\n(.*)```", re.DOTALL | re.IGNORECASE)
_LONGEST_DETAIL = 500


@dataclass
class Answer:
    """What one backend made of one case."""

    case: Case
    backend: str
    conversation: list[Message]  # up to the user's last message, as the backend got it
    messages: list[Message]  # all that followed, subagents' included
    tool_calls: list[ToolCall]
    notes: list[str]
    state: Any = None
    error: Error | None = None
    seconds: float | None = None
    first_token_seconds: float | None = None
    usage: Usage | None = None
    cost: float | None = None

    @property
    def text(self) -> str:
        return "\n\n".join(said_in(self.messages))

    @property
    def final_text(self) -> str:
        """Without what it said before its tools' results."""
        return next(reversed(said_in(self.messages)), "")


class Check(Struct, rename="camel"):
    name: str
    passed: bool | None  # None if it could not be made, which is no pass
    detail: str | None = None

    def __post_init__(self) -> None:
        if self.detail and len(self.detail) > _LONGEST_DETAIL:
            self.detail = f"{self.detail[:_LONGEST_DETAIL]}…"


def said_in(messages: list[Message]) -> list[str]:
    own = (message for message in messages if message.role == "assistant" and not message.namespace)
    return [text for message in own if (text := message.text.strip() or _data_of(message))]


def plain_checks(expect: Expect, answer: Answer) -> Iterator[Check]:
    """Those that call nothing."""
    yield from _text_checks(expect, answer)
    if expect.json or expect.schema is not None or expect.values is not UNSET:
        yield from _json_checks(expect, answer.final_text)
    if expect.tools is not None:
        yield _tools_check(expect.tools, expect.tool_order, answer.tool_calls)
    for name in listed(expect.not_tools):
        yield Check(f"does not call {name}", all(call.name != name for call in answer.tool_calls))
    if expect.max_seconds is not None:
        yield _within(f"takes at most {expect.max_seconds:g} s", answer.seconds, expect.max_seconds)
    if expect.max_cost is not None:
        yield _within(f"costs at most {expect.max_cost:g}", answer.cost, expect.max_cost)


async def python_check(name: str, scorer: Scorer, answer: Answer, timeout: float) -> Check:
    returned: Future[Any] = Future()

    def in_thread() -> None:
        if returned.set_running_or_notify_cancel():
            try:
                returned.set_result(scorer(answer))
            except BaseException as error:
                returned.set_exception(error)

    async def call() -> Any:
        Thread(target=in_thread, daemon=True).start()  # the process would wait at its exit for a pool's thread
        try:
            verdict = await asyncio.wrap_future(returned)
            return await verdict if inspect.isawaitable(verdict) else verdict
        except SystemExit as exit:  # which would end the command, perhaps with the status of a pass
            raise RuntimeError(repr(exit)) from None

    try:
        verdict = await asyncio.wait_for(call(), timeout)
    except AssertionError as error:
        return Check(name, False, jsontext.whole(str(error)) or None)
    except TimeoutError:
        return Check(name, None, f"It did not return within {timeout:g} s, or raised TimeoutError.")
    except Exception as error:
        return Check(name, None, f"It raised {error!r}.")
    match verdict:
        case bool():
            return Check(name, verdict)
        case (bool() as passed, str() as why):
            return Check(name, passed, jsontext.whole(why))
    return Check(name, None, f"It returned a {type(verdict).__name__}. Return a bool, or a bool and a reason.")


def json_in(text: str) -> Any:
    """All of the text, or of the one code block that it is. Raises `msgspec.DecodeError`."""
    fenced = _FENCED.fullmatch(text := text.strip())
    return jsontext.parse_storable(fenced[1] if fenced else text, jsontext.ANY)


def holds(actual: Any, wanted: Any) -> bool:
    """Equal, except that an object may have more keys."""
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(k in actual and holds(actual[k], v) for k, v in wanted.items())
    if isinstance(wanted, list):
        return isinstance(actual, list) and len(actual) == len(wanted) and all(map(holds, actual, wanted))
    return actual == wanted and isinstance(actual, bool) == isinstance(wanted, bool)


def shown_call(name: str, arguments: Any) -> str:
    return f"{name}({jsontext.dumps(arguments)})" if arguments else name


def _text_checks(expect: Expect, answer: Answer) -> Iterator[Check]:
    fold: Callable[[str], str] = str.casefold if expect.ignore_case else str
    text = fold(answer.text)
    if expect.equals is not None:
        yield Check(f"equals {_quoted(expect.equals)}", fold(answer.final_text) == fold(expect.equals.strip()))
    for words in listed(expect.contains):
        yield Check(f"contains {_quoted(words)}", fold(words) in text)
    for words in listed(expect.not_contains):
        passed = bool(text) and fold(words) not in text
        yield Check(f"does not contain {_quoted(words)}", passed, None if text else "There is no answer.")
    for pattern in listed(expect.regex):
        yield Check(f"matches {pattern}", expect.compiled(pattern).search(answer.text) is not None)


def _json_checks(expect: Expect, text: str) -> Iterator[Check]:
    try:
        value = json_in(text)
    except msgspec.DecodeError as error:
        yield Check("is JSON", False, str(error))
        return
    yield Check("is JSON", True)
    if expect.schema is not None:
        try:
            fault = best_match(expect.validator().iter_errors(value))
            yield Check("fits the schema", fault is None, fault and f"At {fault.json_path}: {fault.message}")
        except Exception as error:  # as for a $ref that leads nowhere
            yield Check("fits the schema", None, f"The schema cannot be applied: {error}")
    if expect.values is not UNSET:
        yield Check(f"has the values {jsontext.dumps(expect.values)}", holds(value, expect.values))


def _tools_check(given: list[str | ExpectedCall], order: str, calls: list[ToolCall]) -> Check:
    wanted = [ExpectedCall(each) if isinstance(each, str) else each for each in given]
    if order == "exact":
        passed = len(calls) == len(wanted) and all(map(_is_like, calls, wanted))
    elif order == "ordered":
        left = iter(calls)
        passed = all(any(_is_like(call, each) for call in left) for each in wanted)
    else:
        passed = _each_has_a_call(wanted, calls)
    name = ", ".join(shown_call(each.name, each.arguments) for each in wanted) or "no tool"
    made = ", ".join(shown_call(call.name, call.arguments) for call in calls) or "none"
    return Check(f"calls {name}", passed, None if passed else f"It called {made}.")


def _each_has_a_call(wanted: list[ExpectedCall], calls: list[ToolCall]) -> bool:
    """A loose expectation may have to give up its call to one that no other call fits (a bipartite matching)."""
    owners: dict[int, ExpectedCall] = {}

    def place(each: ExpectedCall, tried: set[int]) -> bool:
        for at in sorted(range(len(calls)), key=owners.__contains__):
            if at not in tried and _is_like(calls[at], each):
                tried.add(at)
                if at not in owners or place(owners[at], tried):
                    owners[at] = each
                    return True
        return False

    return all(place(each, set()) for each in wanted)


def _is_like(call: ToolCall, wanted: ExpectedCall) -> bool:
    """A call whose arguments never became whole is like none."""
    is_whole = call.arguments is not None
    return call.name == wanted.name and is_whole and (not wanted.arguments or holds(call.arguments, wanted.arguments))


def _within(name: str, figure: float | None, most: float) -> Check:
    if figure is None:
        return Check(name, None, "The backend did not report its usage.")
    return Check(name, figure <= most, f"{figure:.3g}")


def _data_of(message: Message) -> str:
    """An agent's structured output."""
    return next((jsontext.dumps(block.data) for block in reversed(message.blocks) if block.kind == "data"), "")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
