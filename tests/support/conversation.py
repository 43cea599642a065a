"""A thread driven without a server, to see what the next request to a model API would be."""

from runwire.dialects import registry
from runwire.dialects.base import Target
from runwire.dialects.reader import BodyReader
from runwire.model import grammar
from runwire.model.errors import RunFailure
from runwire.model.events import RunStarted
from runwire.model.inputs import write_inputs
from runwire.model.outbox import Outbox
from runwire.model.request import Input, Request, Text, ToolResult
from runwire.model.tree import Tree
from runwire.model.writer import Writer
from runwire.policy.masker import Masker


class Conversation:
    def __init__(self, masks=None):
        self.masks = masks
        self.events = []
        self.tree = Tree()
        self.writer = None

    @property
    def view(self):
        return self.tree.history(RunStarted(parent_run_id=self.tree.newest)).view()

    def say(self, *parts):
        """Start a run with a user's message: strings, or `Image` and `File` parts."""
        return self.start(Input("user", [Text(part) if isinstance(part, str) else part for part in parts]))

    def answer_calls(self, result="done", status="success"):
        """Start a run with a result for each call that waits for one."""
        waiting = [call for call in self.view.tool_calls if call.pending and call.executor == "client"]
        return self.start(*(Input("tool", [ToolResult(call.id, result, status)]) for call in waiting))

    def start(self, *inputs):
        outbox = Outbox("thread", f"run{len(self.tree.starts) + 1}", self.tree.ids.without())
        if self.masks:
            outbox.masking = Masker(self.masks)
        self.writer = Writer.for_run(outbox, self.view)
        self.writer.emit(RunStarted(parent_run_id=self.tree.newest))
        write_inputs(self.writer, inputs)
        return self._commit()

    def reply(self, dialect, body, *, stop=False, origin=None):
        """End the run with a response body; with `stop`, the user stops it where the body ends."""
        self.writer.origin = origin or dialect
        reader = BodyReader(registry.load(dialect), self.writer)
        try:
            reader.feed(body)
            if stop:
                self.writer.cancel()
            else:
                reader.close()
                self.writer.complete()
        except RunFailure as failure:
            self.writer.fail(failure)
        return self._commit()

    def request(self, dialect, *, model="m", origin=None, **fields):
        """What the run that has just started would send. `fields` are those of `Request`."""
        request = Request("thread", self.tree.newest, self.view, **fields)
        return registry.load(dialect).request(request, Target(model, origin or dialect))

    def _commit(self):
        events = self.writer.outbox.take()
        for seq, event in enumerate(events, len(self.events) + 1):
            event.seq = seq
        self.events += events
        self.tree.extend(events)
        grammar.check(self.events, finished=False)
        return self
