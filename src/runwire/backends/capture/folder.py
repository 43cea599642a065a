"""The folder that recorded responses are kept in. All work on it is done in order, on a thread of its own."""

import asyncio
import hashlib
import logging
import os
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec

from runwire.backends.capture.notes import BODY, NOTES
from runwire.backends.settings import ConfigError

MAX_RESPONSES = 100
MAX_HELD = 64 << 20  # bytes in memory, of all the responses that are yet to be written

_OURS = re.compile(r"(\d{8}T\d{6}\.\d{3}Z-([0-9a-f]{16})-[0-9a-f]{8})\.body(?:\.json|\.part)?")
_ERASED = ".erased"  # a folder with a mark for each thread that was erased a moment ago
_ERASED_SECONDS = 600  # far longer than a stopped run takes to hand its response in, on any worker

logger = logging.getLogger("runwire")
_folders: dict[Path, "Folder"] = {}  # they outlive a reload, so that erasure still finds them


class _Owner(msgspec.Struct, rename="camel"):
    thread_id: str


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._worker = ThreadPoolExecutor(1, "runwire-record")
        self._reserved = self._freed = 0  # apart, since each is counted by another thread

    @classmethod
    def at(cls, location: str) -> "Folder":
        """Makes it if need be. Raises `ConfigError`."""
        path = Path(location).expanduser().absolute()
        try:
            path.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"record: the folder {path} cannot be made: {error.strerror}.") from None
        if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
            raise ConfigError(f"record: the folder {path} cannot be written to.")
        return _folders.setdefault(path, cls(path))

    def reserve(self, size: int) -> bool:
        has_room = self._reserved - self._freed + size <= MAX_HELD
        self._reserved += size * has_room
        return has_room

    def keep(self, thread_id: str, reserved: int, make: Callable[[], tuple[bytes, bytes]]) -> None:
        """`make` gives the body and the notes. Nothing waits for it, and nothing fails with it."""

        def work() -> None:
            try:
                self._write(_digest(thread_id), *make())
            except Exception as error:
                logger.warning("A response could not be recorded in %s: %s", self._path, error)
            finally:
                self._freed += reserved

        self._worker.submit(work)

    async def flush(self) -> None:
        await asyncio.wrap_future(self._worker.submit(lambda: None))

    async def forget(self, thread_ids: Collection[str]) -> None:
        try:
            await asyncio.wrap_future(self._worker.submit(self._erase, set(map(_digest, thread_ids))))
        except FileNotFoundError:
            pass
        except OSError as error:
            logger.error("An erased thread's responses may be left in %s: %s", self._path, error)

    async def sweep(self, is_erased: Callable[[str], Awaitable[bool]]) -> None:
        """For threads that were erased where this folder is not known: by a command, or on another machine."""
        with suppress(FileNotFoundError):
            thread_ids = await asyncio.wrap_future(self._worker.submit(self._survey))
            if erased := [thread_id for thread_id in thread_ids if await is_erased(thread_id)]:
                await self.forget(erased)

    def _survey(self) -> set[str]:
        """The threads that have responses here. It drops the marks that have served."""
        for mark in (self._path / _ERASED).glob("*"):
            with suppress(FileNotFoundError):
                if time.time() - mark.stat().st_mtime > _ERASED_SECONDS:
                    mark.unlink()
        thread_ids = set()
        for file in self._path.glob(f"*{NOTES}"):
            with suppress(OSError, ValueError):  # it is being written, or someone has edited it
                thread_ids.add(msgspec.json.decode(file.read_text("utf-8-sig"), type=_Owner).thread_id)
        return thread_ids

    def _write(self, thread: str, body: bytes, notes: bytes) -> None:
        now = time.time()
        stamp = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(now))}.{int(now % 1 * 1000):03}Z"
        stem = self._path / f"{stamp}-{thread}-{secrets.token_hex(4)}"
        files, is_kept = [Path(f"{stem}{suffix}") for suffix in (NOTES, f"{BODY}.part", BODY)], False
        self._path.mkdir(0o700, parents=True, exist_ok=True)
        try:
            for file, data in zip(files, (notes, body), strict=False):
                with open(file, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as out:
                    out.write(data)
            files[1].rename(files[2])  # so that a body is whole, and has its notes
            is_kept = not (self._path / _ERASED / thread).exists()
        finally:
            for file in () if is_kept else files:
                file.unlink(missing_ok=True)
        self._prune()

    def _erase(self, threads: set[str]) -> None:
        """A response that is still on its way finds the mark."""
        with suppress(OSError):  # on a full disk, deleting matters more
            (self._path / _ERASED).mkdir(0o700, exist_ok=True)
            for thread in threads:
                (self._path / _ERASED / thread).touch(0o600)
        self._prune(threads)

    def _prune(self, erased: Collection[str] = ()) -> None:
        ours = list(filter(None, (_OURS.fullmatch(file.name) for file in self._path.iterdir())))
        kept = set(sorted({found[1] for found in ours if found[2] not in erased})[-MAX_RESPONSES:])
        for found in (found for found in ours if found[1] not in kept):
            (self._path / found[0]).unlink(missing_ok=True)


async def forget(thread_ids: Collection[str]) -> None:
    """Delete these threads' responses from every folder that this process has been given."""
    for folder in list(_folders.values()) if thread_ids else ():
        await folder.forget(thread_ids)


async def sweep(is_erased: Callable[[str], Awaitable[bool]]) -> None:
    for folder in list(_folders.values()):
        await folder.sweep(is_erased)


def _digest(thread_id: str) -> str:
    return hashlib.sha256(thread_id.encode(errors="replace")).hexdigest()[:16]
