"""What the user is shown of one answer, which moderation may replace at any point."""

from runwire.dialects.dify.wire import File
from runwire.dialects.think import ThinkTags
from runwire.model.writer import Writer


class Answer:
    def __init__(self, writer: Writer, earlier: str) -> None:
        """`earlier` is what Dify had said before it paused for a form."""
        self._writer = writer
        self._earlier = earlier
        self._think = ThinkTags(writer, starts_inside=False)
        self._source: list[str] | None = None
        self._files: set[str] = set()
        if writer.written is None:
            writer.written = []
        self._written, self._first = writer.written, len(writer.written)
        self.pieces: list[str] = []  # as Dify sent them, tags and all
        self.replaced = False

    @property
    def whole(self) -> str:
        return self._earlier + "".join(self.pieces)

    def add(self, text: str | None, source: list[str] | None = None) -> None:
        if text:
            # Each model in a workflow may begin with reasoning, and Dify's own plugins open that in just this way.
            if source != self._source or text.startswith("<think>\n"):
                self._source = source
                self.next_model()
            self.pieces.append(text)
            self._think.write(text)

    def next_model(self) -> None:
        self._think.flush()
        self._think = ThinkTags(self._writer, starts_inside=False)

    def replace(self, text: str) -> None:
        """Moderation also sends an answer that it passed, and so does the start of a resumed stream."""
        whole = self.whole
        if text.startswith(whole):
            self.add(text[len(whole) :], self._source)
        elif text.strip() != whole.strip() and (text or not self._earlier):
            self._withdraw()
            self.add(text)

    def attach(self, file: File) -> None:
        url = file.url or file.remote_url
        if not url or file.belongs_to == "user" or self.replaced:
            return
        unsigned = url.partition("?")[0] if "sign=" in url else url  # each mention is signed afresh
        if unsigned not in self._files:
            self._files.add(unsigned)
            details = {"url": url, "media_type": file.mime_type, "name": file.filename}
            self._writer.block("image" if file.type == "image" else "file", **details).close()

    def _withdraw(self) -> None:
        writer = self._writer
        for call in writer.calls:
            call.end("cancelled")
        writer.end_message(status="cancelled", discarded=True)
        if shown := self._written[self._first :]:
            writer.withdraw(shown, "moderated")
        self._first, self._earlier, self.pieces, self.replaced = len(self._written), "", [], True
        self._think = ThinkTags(writer, starts_inside=False)
