import msgspec

from runwire.dialects import failures
from runwire.dialects.base import Decoder, ModelOptions
from runwire.dialects.ollama.wire import Function, Line
from runwire.dialects.think import ThinkTags
from runwire.model import jsontext
from runwire.model.events import Finish
from runwire.model.writer import Writer

_FINISH: dict[str, Finish] = {"stop": "stop", "length": "length"}
_IMAGE_TYPES = {"/9j/": "image/jpeg", "R0lG": "image/gif", "UklG": "image/webp"}  # by how their base64 begins
_LINE = msgspec.json.Decoder(Line)


class OllamaDecoder(Decoder):
    def __init__(self, writer: Writer, options: ModelOptions) -> None:
        super().__init__(writer, options)
        self._content = ThinkTags(writer, options.starts_in_reasoning)

    def feed(self, name: bytes, payload: bytes) -> None:
        line = jsontext.parse(payload, _LINE)
        if message := line.message:
            if message.thinking:
                self.writer.reasoning(message.thinking)
            if message.content:
                self._content.write(message.content)
            for image in message.images or ():
                self._show(image)
            for call in message.tool_calls or ():
                self._call(call.id, call.function or Function())
        if line.prompt_eval_count is not None or line.eval_count is not None:
            self.count(input=line.prompt_eval_count, output=line.eval_count, cached=line.prompt_eval_cached_count)
        if line.error:
            raise failures.reported(payload)
        if reason := line.done_reason:
            self.writer.stopped(_FINISH.get(reason, "other"), reason)
        if line.done:
            self.ended = True

    def flush(self) -> None:
        self._content.flush()

    def _show(self, image: str) -> None:
        self._content.flush()
        media_type = _IMAGE_TYPES.get(image[:4], "image/png")
        self.writer.block("image", url=f"data:{media_type};base64,{image}", media_type=media_type).close()

    def _call(self, id: str | None, function: Function) -> None:
        if not function.name:
            return
        self._content.flush()
        arguments = {} if function.arguments is None else function.arguments
        call = self.writer.call(function.name, id)
        call.write(jsontext.as_text(arguments))
        call.ready()
