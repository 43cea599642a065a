"""`serve` and `demo`."""

import re
import tempfile
from pathlib import Path

import click
from msgspec import UNSET

from runwire.backends.demo import research
from runwire.backends.settings import ConfigError
from runwire.model.errors import Problem
from runwire.server import config as configuration
from runwire.server import console
from runwire.server import serve as server
from runwire.server.config import Config
from runwire.server.library import Runwire
from runwire.server.logs import log_to_stderr
from runwire.server.workers import WorkerError
from runwire.store.base import StoreError

_DEMO = """
The agent is scripted, and its threads are gone when you stop it. Try:

  curl -N {url}/v1/threads/hello/runs -H 'Accept: text/event-stream' -d '{{"input": "Hello there"}}'
  curl {url}/v1/threads/hello
"""


def serve(
    config: Path | None,
    upstream: str | None,
    dialect: str | None,
    model: str | None,
    api_key_env: str | None,
    record: str | None,
    replay: tuple[str, ...],
    speed: float | None,
    host: str | None,
    port: int | None,
    store: str | None,
    workers: int | None,
    origins: tuple[str, ...],
    log_format: str | None,
) -> None:
    if upstream is None and ((dialect and not replay) or model or api_key_env or record):
        raise click.UsageError("--dialect, --model, --api-key-env and --record go with --upstream.")
    if (replay and (upstream is not None or config)) or (speed and not replay):
        raise click.UsageError("--replay takes the place of --config and --upstream, and --speed goes with it.")
    has_file = upstream is None and not replay
    if upstream is not None and (config or not dialect):
        raise click.UsageError("Give either --config, or --upstream with --dialect.")
    path = config or Path("runwire.toml")
    if has_file and config is None and not path.exists():
        raise click.UsageError("There is no runwire.toml here. Give --config, or --upstream with --dialect.")
    try:
        if has_file:
            settings = configuration.load(path)
        elif replay:
            settings = Config(backends={"default": {"replay": list(replay), "dialect": dialect, "speed": speed or 1}})
        else:
            flags = {"dialect": dialect, "url": upstream, "model": model, "api_key_env": api_key_env}
            settings = Config(backends={"default": flags | {"record": record}})
        if (log_format := log_format or settings.log_format) == "json":  # for what is logged as the agents are made
            log_to_stderr(log_format)
        source = path if has_file else settings
        wire = Runwire(identify=UNSET if settings.auth else None, config=source, store=store, origins=origins)
    except ConfigError as error:
        message = f"{path}: {error}" if has_file else re.sub(r"^backends\.default[.:] ?", "", str(error))
        raise click.ClickException(message) from None
    settings = wire.config
    settings.host = host or settings.host
    settings.port = settings.port if port is None else port
    settings.workers = workers or settings.workers
    _run(wire, log_format)


def demo(port: int) -> None:
    with tempfile.TemporaryDirectory(prefix="runwire-demo-") as folder:
        _run(Runwire(research, identify=None, config=Config(store=f"{folder}/demo.db", port=port)), "text", _DEMO)


def _run(wire: Runwire, log_format: str, hint: str = "") -> None:
    def announce(url: str) -> None:
        lines = [
            f"  {url}/agents/{agent.name}/{{ag-ui,vercel-ui,copilotkit,langgraph,openai/v1}}" for agent in wire.agents
        ]
        if wire.config.console:
            lines.append(f"The console is at {url}/" if console.is_built() else f"To get the console, see {url}/")
        click.echo("\n".join([f"runwire is listening on {url}", *lines, *filter(None, [hint.format(url=url)])]))

    log_to_stderr(log_format)
    try:
        server.serve(wire, announce)
    except (ConfigError, Problem, StoreError, WorkerError) as error:
        raise click.ClickException(str(error)) from None
