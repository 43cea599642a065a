"""Running a Python function as a tool call."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import msgspec

from runwire.backends.function.errors import ToolError
from runwire.backends.function.tasks import Paused
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.parts import CUT_SHORT, OpenCall
from runwire.model.writer import Writer

current_call: ContextVar[OpenCall | None] = ContextVar("current_call", default=None)


class AskedInTool(RunFailure):
    """The tool would have to run again for its answer, side effects and all."""

    def __init__(self) -> None:
        super().__init__("agent_error", "A tool cannot ask a person. Ask before the call, or use `approve`.")


async def perform(writer: Writer, call: OpenCall, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Log the call as running, run it, and log how it ended. Raises what the function raises."""
    call.running()
    await writer.outbox.drain()  # so that a crash cannot hide that it ran
    if not call.pending:  # the run has ended
        raise asyncio.CancelledError
    token = current_call.set(call)
    try:
        try:
            inspect.signature(function).bind(**arguments)
        except TypeError as error:
            raise ToolError(f"The arguments do not fit {call.name}: {error}.") from None
        is_async = inspect.iscoroutinefunction(function)
        result = function(**arguments) if is_async else await asyncio.to_thread(function, **arguments)
        result = await result if inspect.isawaitable(result) else result
        writer.answer(call, plain(result))
        return result
    except Paused:
        raise AskedInTool from None
    except asyncio.CancelledError:  # by a timeout, say. It must not stay pending, or it would be run again.
        writer.answer(call, CUT_SHORT, "failure")
        raise
    except Exception as error:
        if not isinstance(error, ToolError | RunFailure):
            logging.getLogger("runwire").warning("The tool %s raised", call.name, exc_info=True)
        said = str(error) if isinstance(error, ToolError) else f"The tool raised {type(error).__name__}."
        writer.answer(call, said, "failure")
        raise
    finally:
        current_call.reset(token)


def plain(value: Any) -> Any:
    """A value as JSON holds it."""

    def convert(other: Any) -> Any:
        if hasattr(other, "model_dump"):
            return other.model_dump(mode="json")
        raise ToolError(f"A {type(other).__name__} cannot be stored as JSON.")

    return jsontext.ANY.decode(jsontext.storable(msgspec.to_builtins(value, enc_hook=convert, str_keys=True)))
