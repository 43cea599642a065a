"""`serve` and `demo`."""

import logging
import tempfile
from pathlib import Path

import click

from runwire.backends.demo import Demo
from runwire.backends.settings import BackendSettings, ConfigError
from runwire.runtime.agent import Agent, Backend
from runwire.server import config as configuration
from runwire.server import serve as server
from runwire.server.config import Config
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
    host: str | None,
    port: int | None,
    store: str | None,
    origins: tuple[str, ...],
) -> None:
    if upstream is None and (dialect or model or api_key_env):
        raise click.UsageError("--dialect, --model and --api-key-env go with --upstream.")
    if upstream is not None and (config or not dialect):
        raise click.UsageError("Give either --config, or --upstream with --dialect.")
    path = config or Path("runwire.toml")
    if upstream is None and config is None and not path.exists():
        raise click.UsageError("There is no runwire.toml here. Give --config, or --upstream with --dialect.")
    try:
        if upstream is not None and dialect:
            settings = Config(backends={"default": BackendSettings(dialect, upstream, model, api_key_env)})
        else:
            settings = configuration.load(path)
        settings.origins += map(configuration.origin_of, origins)
        agents = configuration.build_agents(settings)
    except ConfigError as error:
        message = f"{path}: {error}" if upstream is None else str(error).replace("backends.default", "--upstream")
        raise click.ClickException(message) from None
    settings.host = host or settings.host
    settings.port = settings.port if port is None else port
    settings.store = store or settings.store
    _run(settings, agents)


def demo(port: int) -> None:
    with tempfile.TemporaryDirectory(prefix="runwire-demo-") as folder:
        _run(Config(store=f"{folder}/demo.db", port=port), [Agent("default", [Backend("scripted", Demo())])], _DEMO)


def _run(config: Config, agents: list[Agent], hint: str = "") -> None:
    def announce(url: str) -> None:
        lines = [f"  AG-UI: {url}/agents/{agent.name}/ag-ui" for agent in agents]
        click.echo("\n".join([f"runwire is listening on {url}", *lines, *filter(None, [hint.format(url=url)])]))

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    try:
        server.serve(config, agents, announce)
    except (ConfigError, StoreError) as error:
        raise click.ClickException(str(error)) from None
