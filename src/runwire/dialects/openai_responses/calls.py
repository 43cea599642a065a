"""Items that call a tool or hold its result.

Their private side is the item less its arguments and result, with a note of where to put those back.
"""

from typing import Any

import msgspec

from runwire.dialects.openai_responses.items import Item, without
from runwire.dialects.openai_responses.wire import Identity, Json
from runwire.model import jsontext
from runwire.model.events import Executor, Private, ToolEnding
from runwire.model.parts import OpenCall

FUNCTIONS = {"function_call": "arguments", "custom_tool_call": "input"}  # and the field of their arguments
_CLIENT = (*FUNCTIONS, "apply_patch_call", "computer_call", "local_shell_call", "shell_call")
_HOLD_THEIR_RESULT = (
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
)
_ARGUMENTS = ("arguments", "input", "action", "operation")
_LOOSE_ARGUMENTS = ("queries", "code")
_RESULTS = ("output", "outputs", "results", "result", "tools")
_SHOWN = {
    *("type", "name", "text", "filename", "score", "title", "url", "snippet", "caption", "image_url"),
    *("logs", "stdout", "stderr", "outcome", "exit_code"),
}


class Call(Item):
    def _start(self) -> None:
        self.call: OpenCall | None = None
        me = msgspec.convert(self.raw, Identity)
        if self._is_known(me):
            self._open(me)

    def _is_known(self, me: Identity) -> bool:
        """Whether its name and id are sure. The id of a built-in tool that the client runs can still change."""
        if self.type in FUNCTIONS:
            return bool(me.name and me.call_id)
        return bool(me.name) if self.type == "mcp_call" else self._executor() == "provider"

    def _open(self, me: Identity) -> OpenCall:
        self.call = self.writer.call(me.name or self.type.removesuffix("_call"), me.call_id or me.id, self._executor())
        self.call.write("".join(self._seen["arguments"]))
        return self.call

    def _executor(self) -> Executor:
        environment = self.raw.get("environment")
        hosted = isinstance(environment, dict) and str(environment.get("type")).startswith("container")
        return (
            "client" if self.raw.get("execution") == "client" or (self.type in _CLIENT and not hosted) else "provider"
        )

    def _show(self, field: str, part: int, text: str) -> None:
        if self.call:
            self.call.write(text)

    def finish(self, raw: Json, whole: bool) -> None:
        announced = self.raw
        self.raw = announced | {k: v for k, v in raw.items() if v not in (None, "") or k not in announced}
        me = msgspec.convert(self.raw, Identity)
        if self.type in FUNCTIONS and not me.name:
            return
        call = self.call or self._open(me)
        if call.block is None:  # its result came first
            return
        private = self._write_arguments()
        if not whole or not (raw or call.executor == "client"):
            call.reject()
        elif self.type == "image_generation_call":
            self._finish_image(call)
        elif call.executor == "provider" and not self._awaits_output(me):
            result, call.private = _take_result(private)
            call.finish(result, _status(self.raw))
            self._show_plots()
        else:
            call.private = private
            if self.type == "custom_tool_call":
                call.settle(free_text=True)
            else:
                call.ready()

    def _awaits_output(self, me: Identity) -> bool:
        return self.type == "tool_search_call" or bool(me.call_id and self.type not in _HOLD_THEIR_RESULT)

    def _write_arguments(self) -> Private:
        raw = self.raw
        field = next((key for key in _ARGUMENTS if raw.get(key) is not None), FUNCTIONS.get(self.type))
        value = raw.get(field, "") if field else {key: raw[key] for key in _LOOSE_ARGUMENTS if key in raw}
        self._catch_up("arguments", [(0, jsontext.as_text(value))])
        if field is None:
            return {"item": without(raw, *_LOOSE_ARGUMENTS)}
        if self.type in FUNCTIONS:
            return {"item": without(raw, field, "name", "status")}
        return {"item": without(raw, field), "arguments": [field, isinstance(value, str)]}

    def _finish_image(self, call: OpenCall) -> None:
        image, prompt = self.raw.get("result"), self.raw.get("revised_prompt")
        if not image or not isinstance(image, str):
            call.finish(status="failure")
            return
        call.finish({"prompt": prompt} if prompt else None)
        format = self.raw.get("output_format") or "png"
        media_type = "image/svg+xml" if format == "svg" else f"image/{format}"
        block = self.writer.block("image", url=f"data:{media_type};base64,{image}", media_type=media_type)
        block.close({"item": {"type": self.type, "id": self.raw.get("id"), "status": "completed"}})

    def _show_plots(self) -> None:
        outputs = self.raw.get("outputs")
        for output in filter(_is_inline_image, outputs if isinstance(outputs, list) else ()):
            url = output["url"]
            self.writer.block("image", url=url, media_type=url[5:256].partition(";")[0]).close()


def answer(call: OpenCall, raw: Json) -> None:
    """Finish a call with the item that holds its result."""
    result, private = _take_result({"item": without(raw)})
    call.finish(result, _status(raw), private if call.executor == "provider" else None)


def _status(raw: Json) -> ToolEnding:
    return "failure" if raw.get("error") or raw.get("status") in ("failed", "incomplete") else "success"


def _take_result(private: Private) -> tuple[Any, Private]:
    """What readers see of an item's result. If that is all of it, the private side needs no copy."""
    item = private["item"]
    field = next((key for key in _RESULTS if item.get(key) is not None), None)
    if field is None:
        return None, private
    shown = _shown(jsontext.parse(jsontext.storable(item[field]), jsontext.ANY))  # which bounds the recursion
    if shown != item[field]:
        return shown, private
    return shown, private | {"item": without(item, field), "result": [field, isinstance(shown, str)]}


def _shown(value: Any) -> Any:
    if isinstance(value, list):
        return [_shown(item) for item in value if not _is_inline_image(item)]
    if isinstance(value, dict):
        return {key: _shown(item) for key, item in value.items() if key in _SHOWN}
    return value


def _is_inline_image(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(url := value.get("url"), str) and url.startswith("data:image/")
