"""`audit`: the story of tool calls, in one thread or across the store."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import click

from runwire.cli.stores import all_heads, progress, with_log
from runwire.model import jsontext
from runwire.model.audit import Approval, Call, Outcome
from runwire.model.cells import terminal_cell
from runwire.model.events import ToolStarted, encode_lines
from runwire.model.moments import moment
from runwire.model.tree import Tree
from runwire.policy.visibility import fits
from runwire.protocols import sse
from runwire.runtime.audit import all_calls
from runwire.store.base import Filter, StoreError, person_of
from runwire.store.log import Log
from runwire.store.opening import shown

_LONGEST = 400  # characters of a value in a list. One call, and JSON, are never cut


@dataclass
class Wanted:
    call: str | None
    tool: str
    user: str | None
    tenant: str | None
    since: int | None
    until: int | None

    def takes(self, call: Call | ToolStarted) -> bool:
        is_in_time = (self.since or 0) <= call.time and (self.until is None or call.time < self.until)
        return is_in_time and self.call in (None, call.tool_call_id) and fits(call.name, [self.tool])


def audit(store: str, thread: str | None, since: str | None, until: str | None, as_json: bool, **names: Any) -> None:
    texts: dict[str, Any] = {option: name and jsontext.whole(name) for option, name in names.items()}
    wanted = Wanted(since=_moment(since, "--since"), until=_moment(until, "--until"), **texts)
    if wanted.since and wanted.until and wanted.since >= wanted.until:
        raise click.UsageError(f"--since ({_time(wanted.since)}) must be before --until ({_time(wanted.until)}).")

    async def work(log: Log) -> None:
        chosen = await _all(log, wanted) if thread is None else await _one(log, store, jsontext.whole(thread), wanted)
        count, unread = 0, []
        with progress(chosen, "Reading") as each:
            for thread_id in each:
                try:
                    calls = await _calls(log, thread_id, wanted)
                except StoreError as error:  # the other threads' calls are still of use
                    if not error.is_damage:
                        raise
                    unread.append(terminal_cell(f"The thread {thread_id} was not read. {error}"))
                    continue
                for call in calls:
                    text = sse.escape(encode_lines([call])) if as_json else _readable(call, wanted.call is not None)
                    click.echo(text, nl=False)
                count += len(calls)
        if unread:
            raise click.ClickException("\n".join(unread))
        if wanted.call is not None and not count:
            raise click.ClickException(f"There is no such call as {wanted.call!r} in the thread {thread!r}.")
        click.echo(f"{count} call(s) in {len(chosen)} thread(s).", err=True)

    with_log(store, work, read_only=True, frozen=True)


def _moment(text: str | None, option: str) -> int | None:
    try:
        return None if text is None else moment(text)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=option) from None


async def _one(log: Log, store: str, thread_id: str, wanted: Wanted) -> list[str]:
    head = await log.head(thread_id)
    if head is None or head.status == "erased":
        raise click.ClickException(f"The thread {thread_id!r} {'was erased' if head else f'is not in {shown(store)}'}.")
    owner = person_of(head.owner)
    return [thread_id] if wanted.user in (None, owner.user) and wanted.tenant in (None, owner.tenant or "") else []


async def _all(log: Log, wanted: Wanted) -> list[str]:
    """Only a thread's owner can start its runs. Its time is that of a run's last start or end."""
    whose = Filter(user=wanted.user, tenants=None if wanted.tenant is None else [wanted.tenant or None])
    heads = [
        (head.created_at, head.id)
        async for head in all_heads(log, whose)
        if (head.updated_at >= (wanted.since or 0) or head.status == "running")
        and (wanted.until is None or head.created_at < wanted.until)
    ]
    return [thread_id for _, thread_id in sorted(heads)]


async def _calls(log: Log, thread_id: str, wanted: Wanted) -> list[Call]:
    events = [event async for page in log.whole(thread_id) for event in page]
    if not any(type(event) is ToolStarted and wanted.takes(event) for event in events):
        return []
    return list(filter(wanted.takes, all_calls(Tree(events))))


def _readable(call: Call, is_whole: bool) -> str:
    marks = {"discarded": call.discarded, "on another branch": call.other_branch, "told by the client": call.adopted}
    title = "  ".join([_time(call.time), call.name, *(f"({mark})" for mark, holds in marks.items() if holds)])
    lines = [terminal_cell(title)]
    for label, text in _rows(call):
        cut = text if is_whole or len(text) <= _LONGEST else f"{text[:_LONGEST]}… ({len(text):,} characters)"
        lines.append(f"  {label:<13}{terminal_cell(cut)}")
    return "\n".join(lines) + "\n\n"


def _rows(call: Call) -> Iterator[tuple[str, str]]:
    yield "call", f"{call.tool_call_id} in run {call.run_id} of thread {call.thread_id}"
    if who := call.asked_by:
        tenant, roles = f" of {who.tenant}" if who.tenant else "", f" ({', '.join(who.roles)})" if who.roles else ""
        yield "asked by", f"{who.user}{tenant}{roles}"
    if said := call.message:
        more = f" and {said.attachments} attachment(s)" if said.attachments else ""
        yield "message", _json(said.action or said.text) + more
    agent = " / ".join([call.agent or "unknown", *call.namespace])
    yield "agent", f"{agent}, on the backend {call.backend}" if call.backend else agent
    if call.instructions:
        yield "instructions", _json(call.instructions)
    yield from (("context", f"{item.description}: {_json(item.value)}") for item in call.context or ())
    if call.params:
        yield "params", _json(call.params)
    if call.rule:
        yield "rule", call.rule
    is_cut = call.arguments is None
    yield "arguments", f"never whole: {_json(call.arguments_text or '')}" if is_cut else _json(call.arguments)
    yield from (("earlier", f"{_json(asked.message)} {_decision(asked)}") for asked in call.confirmations)
    yield from (("approval", _decision(asked)) for asked in call.approvals)
    if call.began_at:
        yield "began", _time(call.began_at)
    for outcome in call.outcomes:
        yield from _outcome(outcome)
    if not call.outcomes:
        yield "outcome", f"none yet. It is the {call.executor}'s to run"


def _outcome(outcome: Outcome) -> Iterator[tuple[str, str]]:
    by = "runwire" if outcome.by == "runwire" else f"the {outcome.by}"
    by += f" on {outcome.backend}" if outcome.backend else ""
    yield "outcome", f"{outcome.status}, from {by}, at {_time(outcome.time)} in run {outcome.run_id}"
    if outcome.arguments is not None:
        yield "edited to", _json(outcome.arguments)
    if outcome.result is not None:
        yield "result", _json(outcome.result)


def _decision(asked: Approval) -> str:
    by, at = f" by {asked.by}" if asked.by else "", f" at {_time(asked.time)}" if asked.time else ""
    reason = f" because {_json(asked.reason)}" if asked.reason else ""
    edit = "" if asked.arguments is None else f" with the arguments {_json(asked.arguments)}"
    return f"{asked.decision}{by}{at}{reason}{edit}"


def _json(value: Any) -> str:
    return jsontext.encode(value).decode()


def _time(ms: int) -> str:
    return datetime.fromtimestamp(ms // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
