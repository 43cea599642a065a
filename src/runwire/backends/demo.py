"""The scripted agent behind `runwire demo`. No model is involved."""

import asyncio
import re
from collections.abc import Callable

from runwire.model import jsontext
from runwire.model.request import Request
from runwire.model.writer import Writer

_ANSWER = (
    "This is a scripted answer, not a model's. Your message, number {turn} in this thread, has {words} word(s). "
    "Each piece of this text was synced to disk before it was sent to you. Drop the connection now and ask for the "
    "thread's events again: the run goes on without you, and you will miss nothing. Cancel the run, and what you "
    "have read so far stays in the thread."
)


class Demo:
    def __init__(self, pause: float = 0.04) -> None:
        self._pause = pause

    async def generate(self, request: Request, writer: Writer) -> None:
        asked = [message for message in request.history.messages if message.role == "user"]
        text = " ".join(block.text or "" for message in asked[-1:] for block in message.blocks)
        await self._type(writer.reasoning, "The script says to count the words, and then to answer.")
        call = writer.call("count_words", executor="backend")
        call.write(jsontext.dumps({"text": text}))
        call.running()
        await asyncio.sleep(self._pause * 5)
        call.finish({"words": len(text.split())})
        await self._type(writer.text, _ANSWER.format(turn=len(asked), words=len(text.split())))

    async def close(self) -> None:
        pass

    async def _type(self, write: Callable[[str], None], text: str) -> None:
        for word in re.findall(r"\s*\S+", text):
            write(word)
            await asyncio.sleep(self._pause)
