"""One run's events, or a thread's history, as one AG-UI response."""

from msgspec import UNSET

from runwire.model import events as ev
from runwire.model.events import Event
from runwire.model.jsontext import encode
from runwire.model.view import Run
from runwire.protocols import common, sse
from runwire.protocols.ag_ui import messages
from runwire.protocols.ag_ui.output import MAX_DELTA, STOCK, Client, Json, present
from runwire.protocols.ag_ui.transcript import Transcript, standing
from runwire.protocols.ag_ui.translator import Translator

_OWNS_ACTIVITIES = {"@ag-ui/client": {"authoritativeActivityTypes": None}}


class Encoder:
    def __init__(
        self, thread_id: str, run_id: str | None, client: Client = STOCK, translator: Translator | None = None
    ) -> None:
        """`translator` is one that knows what the run inherits, for a response that does not `restore` it."""
        self._ids = {"threadId": thread_id, "runId": run_id or "history"}
        self._client = client
        self._translator = translator or Translator(client)
        self._openings = self._translator.texts.openings
        self._reasoning: list[str] = []  # that earlier translators sent
        self._out: list[Json] = []
        self._previewed: list[Event] | None = None
        self._finished = False

    def start(self, parent_run_id: str | None = None) -> bytes:
        return sse.frames([present(type="RUN_STARTED", **self._ids, parentRunId=parent_run_id, protocolVersion="1.0")])

    def restore(self, branch: list[Event]) -> bytes:
        """The thread so far. What is still being written is reopened, so that later events continue it."""
        transcript = self._replay(branch)
        reopening = transcript.reopening()
        self._send_snapshots(transcript)
        self._out += reopening
        return self._take()

    def preview(self, events: list[Event]) -> bool:
        """See events before they are encoded. Returns whether `rewrite` is then due."""
        if len(events) == 1 and type(events[0]) is ev.BlockDelta:
            return False
        self._translator.apply(events)
        self._previewed = events
        return self._translator.out.is_stale

    def rewrite(self, branch: list[Event]) -> None:
        """AG-UI can take back text, or change a call, only by sending the whole thread."""
        self._out += self._translator.take()
        self._send_snapshots(self._replay(branch))

    def encode(self, events: list[Event], _shared: object = None) -> bytes:
        """Each reader has an encoder of its own, so none shares what another has encoded."""
        if len(events) == 1 and type(delta := events[0]) is ev.BlockDelta:  # nearly every commit of a live stream
            opening = self._openings.get(delta.block_id)
            if opening and len(delta.delta) <= MAX_DELTA:
                return sse.escape(b"%b%b}\n\n" % (opening, encode(delta.delta)))
        if events is not self._previewed:
            self._translator.apply(events)
        self._previewed = None
        self._out += self._translator.take()
        if (ending := self._translator.ending) and not self._finished:
            self._finish(ending, present(finish=ending.finish))
        return self._take()

    def end_history(self, last: Run | None) -> bytes:
        """Loading a thread succeeds however its last run ended; a client shows a `RUN_ERROR` as a new failure."""
        self._finish(ev.RunFinished("complete"), present(lastRun=last))
        return self._take()

    def close(self) -> bytes:
        """Clients take a stream that just stops for a success."""
        if self._finished:
            return b""
        cut = [ev.ToolFinished(id, "cancelled") for id in self._translator.calls.unsafe()]
        return self.encode([*cut, ev.RunFinished("failed", error=common.CUT)])

    def _replay(self, branch: list[Event]) -> Transcript:
        self._reasoning += self._translator.texts.reasoning
        self._translator = Translator(self._client)
        self._openings = self._translator.texts.openings
        return Transcript(self._translator.replay(standing(branch)))

    def _send_snapshots(self, transcript: Transcript) -> None:
        shown = transcript.messages(self._translator.calls.unsafe() if self._translator.ending else ())
        # The client keeps its reasoning through a snapshot that has none, so what was discarded is blanked.
        if all(message["role"] != "reasoning" for message in shown):
            shown += [{"id": id, "role": "reasoning", "content": ""} for id in dict.fromkeys(self._reasoning)]
        messages.shrink(shown)
        self._out.append({"type": "MESSAGES_SNAPSHOT", "messages": shown, "metadata": _OWNS_ACTIVITIES})
        if transcript.state is not UNSET:
            self._out.append({"type": "STATE_SNAPSHOT", "snapshot": transcript.state})

    def _finish(self, ending: ev.RunFinished, metadata: Json) -> None:
        self._finished = True
        extras = present(metadata=metadata or None, usage=ending.usage and [_counts(ending.usage)])
        if ending.error:
            self._out.append({"type": "RUN_ERROR", "message": ending.error.message, "code": ending.error.code} | extras)
            return
        outcome = present(type="success", pendingToolCallIds=self._translator.calls.released or None)
        if ending.status == "cancelled":
            outcome = {"type": "cancelled"}
        elif self._translator.questions:
            outcome = {"type": "interrupt", "interrupts": list(self._translator.questions.values())}
        self._out.append({"type": "RUN_FINISHED", **self._ids, "outcome": outcome} | extras)

    def _take(self) -> bytes:
        out, self._out = self._out, []
        return sse.frames(out)


def encode_run(events: list[Event]) -> bytes:
    """A whole run that inherits nothing."""
    encoder = Encoder(events[0].thread_id, events[0].run_id)
    if encoder.preview(events):
        encoder.rewrite(events)
    return encoder.start() + encoder.encode(events)


def _counts(usage: ev.Usage) -> Json:
    return present(
        inputTokens=usage.input,
        outputTokens=usage.output,
        reasoningTokens=usage.reasoning,
        cachedInputTokens=usage.cached,
    )
