"""The adapter for every backend that is reached over the network: any dialect, over any transport."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from runwire.backends.adapter import Past
from runwire.backends.capture.folder import Folder
from runwire.backends.exchange import Exchange, Route
from runwire.backends.outgoing import Addressee, merged
from runwire.backends.reach import RUNS_ITS_TOOLS, providers_tool
from runwire.backends.reading import Reading
from runwire.backends.settings import BackendSettings, ConfigError, Sampling, read
from runwire.backends.transports.choice import transport_for
from runwire.backends.transports.http import Http
from runwire.backends.transports.websocket import WebSocket
from runwire.dialects.base import HttpRequest, Target
from runwire.model import template
from runwire.model.errors import RunFailure
from runwire.model.events import FeedbackGiven
from runwire.model.request import Request, Rule, rule_for
from runwire.model.view import Interrupt
from runwire.model.writer import Writer


class Remote:
    def __init__(self, **settings: Any) -> None:
        """Takes the keys of a `[backends.NAME]` table."""
        self._settings = given = read(settings, BackendSettings)
        read(given.params, Sampling, "params")
        reading = Reading(given)
        self._dialect = dialect = reading.dialect
        if dialect.needs_model and not given.model:
            raise ConfigError(f"the {dialect.name} dialect needs a model. Set `model`, or pass --model.")
        self.obeys_rules = dialect.is_model  # it runs no tool that a rule could name
        self.takes_history = dialect.takes_history(reading.options)
        self.side_effects = not dialect.is_model
        self.to = to = Addressee(given, dialect)
        http = Http(given, to.base, dialect.is_model)
        # Signatures and encrypted reasoning are good only where they were made.
        maker = f"{dialect.name} {to.base.with_user(None).with_query(None)} {given.model}"
        self.origin = hashlib.sha256(maker.encode()).hexdigest()[:8]
        placeholders = frozenset(template.names_in([given.headers, given.body]))
        self.varies_by_caller = bool(placeholders or given.hook)
        self._target = Target(given.model, self.origin, reading.options, placeholders)
        recordings = Folder.at(given.record) if given.record else None
        self._route = Route(to, reading, self._target, http, transport_for(http, to.base), recordings)

    def out_of_reach(self) -> str | None:
        return providers_tool(self._settings.params, self._settings.body) if self._dialect.is_model else RUNS_ITS_TOOLS

    def check_rules(self, rules: Mapping[str, Rule]) -> None:
        for fields in (self._settings.params, self._settings.body) if self._dialect.is_model else ():
            for tool in fields["tools"] if isinstance(fields.get("tools"), list) else ():
                name = tool.get("name") or tool.get("type") if isinstance(tool, dict) else None
                if isinstance(name, str) and name != "function" and rule_for(name, rules) == "ask":
                    raise ConfigError(f"the model's provider runs {name!r} itself, so `ask` cannot be enforced.")

    async def generate(self, request: Request, writer: Writer) -> None:
        with self._exchange(request, writer) as exchange:
            await exchange.generate(writer)

    async def resume(self, request: Request, past: Past) -> None:
        replays = self._dialect.replays or {"opening", "push"} & request.memo["checkpoint"].keys()
        in_tool = any(call.pending and call.executor != "client" for call in past.view.tool_calls)
        writer = past.replay() if replays else past.carry_on(discard=False)
        with self._exchange(request, writer) as exchange, exchange.tap.response():
            await exchange.resume(writer, in_tool=in_tool)

    async def cancel(self, request: Request) -> None:
        await self._tell(request, self._dialect.cancel and self._dialect.cancel(request, self._target))

    async def send_feedback(self, request: Request, feedback: FeedbackGiven) -> None:
        await self._tell(request, self._dialect.feedback and self._dialect.feedback(request, self._target, feedback))

    async def send_answer(self, request: Request, question: Interrupt) -> None:
        build = self._dialect.early_answer
        await self._tell(request, build and build(request, self._target, question))

    async def close(self) -> None:
        await self._route.http.close()
        if self._route.recordings:
            await self._route.recordings.flush()

    async def _tell(self, request: Request, built: HttpRequest | None) -> None:
        if built and not isinstance(self._route.transport, WebSocket):
            with self._exchange(request) as exchange:
                await exchange.tell(built)

    @contextmanager
    def _exchange(self, request: Request, writer: Writer | None = None) -> Iterator[Exchange]:
        configured = self._settings.params
        params = merged(configured, request.params)
        if "max_tokens" in configured:  # a client may lower the limit, not lift it
            params["max_tokens"] = min(params["max_tokens"], configured["max_tokens"])
        request = replace(request, params=params)
        exchange = Exchange(self._route, request)
        if writer:
            writer.origin, writer.request, writer.is_remote = self.origin, request, not self._dialect.is_model
            writer.ledger.scrubbers.append(exchange.envelope.scrubbed)  # a subagent's failure is never raised here
        try:
            yield exchange
        except RunFailure as failure:
            failure.cause = failure.cause and exchange.envelope.scrubbed(failure.cause)
            raise
        finally:
            if writer:
                writer.ledger.scrubbers.remove(exchange.envelope.scrubbed)
