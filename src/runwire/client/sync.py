"""The blocking client. Each method is the async one, run on the client's own loop."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack

from msgspec import UNSET

from runwire.client.client import DEFAULT_URL, AsyncClient, ClientOptions
from runwire.client.http import Connection, Report
from runwire.client.portal import Portal
from runwire.client.reply import AsyncReply
from runwire.client.thread import AsyncThread

A = TypeVar("A")
T = TypeVar("T")
P = ParamSpec("P")


class _Twin(Generic[A]):
    def __init__(self, inner: A, portal: Portal) -> None:
        self._inner, self._portal = inner, portal


def _blocking(method: Callable[Concatenate[Any, P], Awaitable[T]]) -> Callable[Concatenate[Any, P], T]:
    @wraps(method)
    def blocking(self: _Twin[Any], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._portal.call(lambda: method(self._inner, *args, **kwargs))

    return blocking


def _iterating(method: Callable[Concatenate[Any, P], AsyncGenerator[T]]) -> Callable[Concatenate[Any, P], Generator[T]]:
    @wraps(method)
    def iterating(self: _Twin[Any], /, *args: P.args, **kwargs: P.kwargs) -> Generator[T]:
        return self._portal.iterate(method(self._inner, *args, **kwargs))

    return iterating


def _each_of(batches: Callable[P, Generator[list[T]]]) -> Callable[P, Generator[T]]:
    """Crossing between threads costs far more than an event does."""
    return lambda *args, **kwargs: (item for batch in batches(*args, **kwargs) for item in batch)


class Reply(_Twin[AsyncReply]):
    """The run goes on whether or not this is read. Each reading begins at its start."""

    def __init__(self, inner: AsyncReply, portal: Portal) -> None:
        super().__init__(inner, portal)
        self.run_id, self.after = inner.run_id, inner.after

    text = _iterating(AsyncReply.text)
    wait = _blocking(AsyncReply.wait)
    stop = _blocking(AsyncReply.stop)
    batches = _iterating(AsyncReply.batches)
    events = _each_of(batches)


def _replying(method: Callable[Concatenate[Any, P], Awaitable[AsyncReply]]) -> Callable[Concatenate[Any, P], Reply]:
    @wraps(method)
    def replying(self: _Twin[Any], /, *args: P.args, **kwargs: P.kwargs) -> Reply:
        return Reply(_blocking(method)(self, *args, **kwargs), self._portal)

    return replying


class Thread(_Twin[AsyncThread]):
    """It holds a connection only while something reads it."""

    def __init__(self, inner: AsyncThread, portal: Portal) -> None:
        super().__init__(inner, portal)
        self.id, self.add_tool, self.add_context = inner.id, inner.add_tool, inner.add_context

    @property
    def connection(self) -> Connection:
        return self._inner.connection

    def answer(self, question_id: str, answer: Any = UNSET) -> Reply | None:
        """Answer a question, or close it by giving no answer. None means that others are still open."""
        reply = self._portal.call(lambda: self._inner.answer(question_id, answer))
        return Reply(reply, self._portal) if reply else None

    def progress(self, value: Any) -> Any:
        """From within a tool: tell every reader how far it has got. An async tool need not await it."""
        if self._portal.is_inside:
            return self._inner._http.spawn(self._inner.progress(value))
        return self._portal.call(lambda: self._inner.progress(value))

    send = _replying(AsyncThread.send)
    retry = _replying(AsyncThread.retry)
    edit = _replying(AsyncThread.edit)
    resume = _replying(AsyncThread.resume)
    stop = _blocking(AsyncThread.stop)
    feedback = _blocking(AsyncThread.feedback)
    label = _blocking(AsyncThread.label)
    erase = _blocking(AsyncThread.erase)
    view = _blocking(AsyncThread.view)
    payload = _blocking(AsyncThread.payload)
    variants = _blocking(AsyncThread.variants)
    watch = _iterating(AsyncThread.watch)
    pages = _iterating(AsyncThread.pages)
    replay = _iterating(AsyncThread.replay)
    batches = _iterating(AsyncThread.batches)
    events = _each_of(batches)


class Client(_Twin[AsyncClient]):
    """Can be shared between threads, and used inside a running event loop."""

    def __init__(self, url: str = DEFAULT_URL, **options: Unpack[ClientOptions]) -> None:
        inner = AsyncClient(url, **options)
        super().__init__(inner, Portal(inner.close))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Runs go on."""
        self._portal.close()

    def thread(self, id: str | None = None, *, agent: str | None = None, on_connection: Report | None = None) -> Thread:
        """By default a new one. `agent` defaults to that of its newest run. Nothing is sent yet."""
        return Thread(self._inner.thread(id, agent=agent, on_connection=on_connection), self._portal)

    agents = _blocking(AsyncClient.agents)
    threads = _iterating(AsyncClient.threads)
