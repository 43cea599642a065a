"""An evaluation's backends, from a configuration or from Python."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from runwire.backends.reach import RUNS_ITS_TOOLS, out_of_reach
from runwire.backends.remote import Remote
from runwire.backends.settings import ConfigError, Seconds, nearest, read
from runwire.evals.cases import from_json, read_cases
from runwire.evals.evaluation import Evaluation, Setup
from runwire.evals.expectations import Expect
from runwire.evals.results import Results
from runwire.evals.scorers import Scorer
from runwire.evals.stage import Player, Rules
from runwire.model import jsontext
from runwire.policy.policy import Policy
from runwire.runtime import agent as runtime
from runwire.server.agents import Agent, AgentSettings, from_python
from runwire.server.config import Config, build_agents, load
from runwire.server.logs import masking_logs

Backends = Sequence[str] | Mapping[str, Any] | Agent


class Options(Struct, forbid_unknown_fields=True):
    agent: str | None = None
    judge: str | None = None
    concurrency: Annotated[int, Meta(ge=1, le=1000)] = 4
    repeat: Annotated[int, Meta(ge=1, le=1000)] = 1
    timeout: Seconds = 120
    max_steps: Annotated[int, Meta(ge=1, le=1000)] = 10
    min_pass: Annotated[float, Meta(ge=0, le=1)] | None = None
    recheck: bool = True
    allow_tools: list[str] = []
    allow_backends: list[str] = []
    any_arguments: list[str] = []


async def evaluate(
    cases: str | PathLike[str] | Iterable[Mapping[str, Any]],
    backends: Backends = (),
    *,
    config: str | PathLike[str] | None = None,
    expect: Mapping[str, Any] | None = None,
    scorers: Sequence[Scorer] = (),
    **options: Any,
) -> Results:
    """`runwire eval`, with its options. Bad input raises `ConfigError` before anything runs.

    `backends` are names in `config`, objects by name, or an `Agent` that has them. The first is the baseline.
    """
    expected = [expectations(jsontext.dumps(expect))] if expect else []
    setup = set_up(load(Path(config)) if config else Config(), backends, read(options, Options), expected, scorers)
    if isinstance(cases, str | PathLike):
        with Path(cases).open("rb") as lines:  # noqa: ASYNC230
            parsed = read_cases(str(cases), lines, setup.vet)
    else:
        parsed = read_cases("cases", map(jsontext.storable, cases), setup.vet)
    with masking_logs(setup.masks):
        return await Evaluation(setup, parsed).run()


def expectations(text: str) -> Expect:
    expect = from_json(text, Expect)
    expect.validate()
    return expect


def agent_of(config: Config, name: str | None) -> str:
    names = list(config.agents) or ["default"]
    if name is None and (len(names) == 1 or "default" in names):
        return "default" if "default" in names else names[0]
    if name is None:
        raise ConfigError(f"say which agent with --agent: {', '.join(names)}.")
    if name not in names:
        raise ConfigError(f"there is no agent {name!r}. {nearest(name, names)}")
    return name


def set_up(
    config: Config,
    backends: Backends,
    options: Options,
    expect: Sequence[Expect],
    scorers: Sequence[Scorer] = (),
) -> Setup:
    """Only the backends that take part are built, so only their keys are needed."""
    name = agent_of(config, options.agent)
    settings = config.agents.get(name, AgentSettings())
    if isinstance(backends, Agent):
        named = backends.backend if isinstance(backends.backend, Mapping) else {name: backends.backend}
        alone = replace(backends, backends={}, routes=(), fallback=(), client_backends=())
        backends = {each: replace(alone, backend=given) for each, given in named.items()}
    if isinstance(backends, Mapping):
        agents = {each: from_python(each, given) for each, given in backends.items()}
    else:
        chosen = backends or sorted(settings.backends, key=lambda each: -settings.backends[each])
        chosen = chosen or [each for each in config.backends if each != options.judge]
        if len(set(chosen)) < len(chosen):
            raise ConfigError("a backend is named twice. To run the cases again, use --repeat.")
        agents = {each: _pinned(config, name, settings, each) for each in chosen}
    if not agents:
        raise ConfigError("there is no backend to evaluate.")
    for each in options.allow_backends:
        if each not in (*agents, options.judge):
            raise ConfigError(f"--allow-backend: {each!r} takes no part. {nearest(each, agents)}")
    tables = {} if isinstance(backends, Mapping) else config.backends
    players, judge = {each: _player(agent, tables.get(each), options) for each, agent in agents.items()}, None
    if options.judge:  # it is told nothing that the agent's masks keep from a model
        masks = Policy(next(iter(agents.values())).policy.masks)
        bare = _pinned(config, name, AgentSettings(), options.judge)
        judge = _player(replace(bare, policy=masks), config.backends[options.judge], options)
    rules = Rules(options.timeout, options.max_steps, options.allow_tools, options.any_arguments)
    how = options.concurrency, options.repeat, options.min_pass, options.recheck
    limits = structs.replace(config.limits, runs_per_user=2**31)  # all cases may have one caller
    setup = Setup(name, players, judge, rules, limits, expect, scorers, *how)
    for expected in expect:
        setup.vet_expectations(expected)
    return setup


def _pinned(config: Config, name: str, settings: AgentSettings, backend: str) -> runtime.Agent:
    if backend not in config.backends:
        raise ConfigError(f"there is no backend {backend!r}. {nearest(backend, config.backends)}")
    settings = structs.replace(settings, backends={backend: 1}, client_backends=[], routes=[], fallback=[])
    return build_agents(structs.replace(config, backends={backend: config.backends[backend]}, agents={name: settings}))[
        0
    ]


def _player(agent: runtime.Agent, table: dict[str, Any] | None, options: Options) -> Player:
    """Without a table, its backend is an object that the caller has made."""
    backend = agent.backends[0]
    name, adapter = backend.name, backend.adapter
    # A model has no side effects by default, but that says nothing of its provider's tools.
    is_stated = "side_effects" in (table or {}) or backend.side_effects != getattr(adapter, "side_effects", True)
    is_trusted = (is_stated and not backend.side_effects) or name in options.allow_backends
    what = out_of_reach(adapter) or (RUNS_ITS_TOOLS if is_stated and isinstance(adapter, Remote) else None)
    if what and not is_trusted:
        raise ConfigError(
            f"the backend {name!r} {what}, where recorded results cannot be given in its place. If that is harmless, "
            f"set side_effects = false in its table. To let it act, pass --allow-backend {name}."
        )
    if table is None and type(adapter) is Remote:
        twin = replace(backend, adapter=Remote(**structs.asdict(adapter.to.settings)))  # with connections of its own
        return Player(replace(agent, backends=[twin]), is_trusted, is_borrowed=False)
    return Player(agent, is_trusted, is_borrowed=table is None)
