"""Setting a session up, and saying how to come back to it."""

import asyncio
import os
import shlex
import signal
import sys

import click
from rich.text import Text
from yarl import URL

from runwire.cli.chat.commands import Misuse
from runwire.cli.chat.screen import open_screen, safe, styled
from runwire.cli.chat.session import FAILED, PATIENCE, Session
from runwire.client import AsyncClient, RunwireError
from runwire.client.client import DEFAULT_URL

_ADVICE = {
    "connection_lost": "\nIs it running? `runwire demo` starts one.",
    "not_signed_in": "\nName the variable that holds your token with --token-env.",
}


def chat(url: str, agent: str | None, thread: str | None, token_env: str | None, message: str | None) -> None:
    token = None if token_env is None else os.environ.get(token_env, "").strip()
    if token is not None and not (token and token.isprintable()):  # the name is not shown: it may be the token
        raise click.UsageError("--token-env takes the name of an environment variable that holds a token.")
    screen, pipe = open_screen()
    if message == "-":
        try:
            message = sys.stdin.buffer.read().decode(errors="replace") if sys.stdin else ""
        except OSError as error:
            raise click.UsageError(f"Standard input cannot be read: {error.strerror}.") from None
    if message is not None and not message.strip():
        raise click.UsageError("The message is empty.")
    try:
        client = AsyncClient(url, token=token, patience=PATIENCE)
        session = Session(client, thread, agent, screen, pipe)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    status = asyncio.run(_held(client, session, message, greets=screen.moves and message is None))
    if session.view.runs:
        again = [*([str(URL(url).with_user(None))] if url != DEFAULT_URL else []), "--thread", session.thread.id]
        again += ["--token-env", token_env] if token_env else []
        screen.gap()
        session.say(Text.assemble(("To come back: ", "dim"), safe(f"runwire chat {shlex.join(again)}")))
    sys.exit(status)


async def _held(client: AsyncClient, session: Session, message: str | None, greets: bool) -> int:
    loop = asyncio.get_running_loop()
    before = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(session.interrupted.set))
    try:
        async with client:
            if greets:
                session.say(Text.assemble(("runwire chat", "bold"), ("  /help has the commands, Ctrl-D leaves", "dim")))
            return await session.run(message)
    except (RunwireError, Misuse) as error:
        session.say(styled(f"✗ {error}{_ADVICE.get(getattr(error, 'code', ''), '')}", "red"))
        return FAILED
    finally:
        signal.signal(signal.SIGINT, before)
