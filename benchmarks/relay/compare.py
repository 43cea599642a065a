"""The most live streams that one core holds, beside the peers.

That is with no token lost, 99% of tokens within 100 ms and 99% of first tokens within a second. The peers are installed
under .cache/peers on first use. It needs the machine to itself.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.figure import Figure

HERE = Path(__file__).resolve().parent
PYTHON_PEERS = ["pydantic-ai-slim[openai,ag-ui]", "starlette", "uvicorn[standard]", "aiohttp", "psutil"]
NODE_PEERS = ["ai@7", "@ai-sdk/openai-compatible", "zod"]
WORK = HERE.parents[1] / ".cache/peers"
CONFIG = """
auth.jwt_secret_env = "SECRET"
backends.main = { dialect = "openai-chat", url = "{upstream}", model = "mock", api_key_env = "SECRET" }
[agents.default]
"""
USUAL = {
    "pydantic-ai": 29,
    "openai SDK": 115,
    "AI SDK": 145,
    "runwire": 850,
}  # at 50 tokens a second: where a search starts

Measure = Callable[..., dict]


def install(work: Path) -> None:
    if (work / "ready").exists():
        return
    subprocess.run([sys.executable, "-m", "venv", work / "python"], check=True)
    subprocess.run([work / "python/bin/pip", "install", "-q", *PYTHON_PEERS], check=True)
    subprocess.run(["micromamba", "create", "-qy", "-p", work / "node", "-c", "conda-forge", "nodejs"], check=True)
    subprocess.run(["npm", "install", "--silent", "--prefix", work / "js", *NODE_PEERS], check=True)
    shutil.copyfile(HERE / "peers/ai_sdk.mjs", work / "js/ai_sdk.mjs")
    (work / "ready").touch()


def subject(work: Path, name: str, command: list, python: object = None, **fixed: object) -> Measure:
    def measure(**options: object) -> dict:
        flags = [f"--{key}={value}" for key, value in {"name": name, **fixed, **options}.items()]
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            words = [str(word).replace("{scratch}", scratch) for word in command]
            line = subprocess.run(
                [python or work / "python/bin/python", HERE / "load.py", *flags, "--", *words],
                stdout=subprocess.PIPE,
                text=True,
                check=True,
                env=os.environ | {"PYTHONPATH": str(HERE / "peers"), "PYTHONDONTWRITEBYTECODE": "1"},
            ).stdout
        print(line, end="", flush=True, file=sys.stderr)
        return json.loads(line)

    return measure


def capacity(measure: Measure, streams: int, rate: float, step: float = 1.2) -> int:
    """Climbs or descends from `streams`. A size gets a second try, since the machine is noisy."""

    def holds(count: int) -> bool:
        rows = (measure(streams=count, rate=rate, tokens=int(rate * 8), ramp=4, timeout=20) for _ in range(2))
        return any(r["lost"] == 0 and r["p99_ms"] <= 100 and r["first_p99_ms"] <= 1000 for r in rows)

    if holds(streams):
        while holds(more := round(streams * step)):
            streams = more
        return streams
    while (streams := int(streams / step)) and not holds(streams):
        pass
    return streams


def peers() -> dict[str, Measure]:
    def asgi(module: str) -> Measure:
        flags = ["--port", "{port}", "--log-level", "error", "--backlog", "4096"]
        return subject(WORK, module, [WORK / "python/bin/uvicorn", f"{module}:app", *flags])

    install(WORK)
    node = subject(WORK, "ai_sdk", [WORK / "node/bin/node", WORK / "js/ai_sdk.mjs"], body="vercel", warm=100)
    return {"pydantic-ai": asgi("pydantic_ai_agui"), "openai SDK": asgi("sdk_glue"), "AI SDK": node}


def runwire(route: str = "ag-ui", **fixed: object) -> Measure:
    """With a login, and a key for its backend."""
    WORK.mkdir(parents=True, exist_ok=True)
    saving = ["sh", "-c", 'printf %s "$1" >"$0"; shift; exec "$@"', "{scratch}/runwire.toml", CONFIG]
    serve = [
        *saving,
        sys.executable,
        "-m",
        "runwire",
        "serve",
        "--config",
        "{scratch}/runwire.toml",
        "--port",
        "{port}",
    ]
    fixed |= {"path": f"/agents/default/{route}", "secret": secrets.token_hex(16)}
    return subject(WORK, "runwire", serve, sys.executable, **fixed)


def figures():
    servers = peers() | {"runwire": runwire()}
    for rate in (50, 100):
        held = {name: capacity(measure, round(USUAL[name] * 50 / rate), rate) for name, measure in servers.items()}
        own, best = held.pop("runwire"), max(held, key=held.get)
        for name, streams in held.items():
            yield Figure(f"{name}, at {rate} tokens a second", streams, "streams")
        beside = f"{best}, the best peer"
        yield Figure(f"runwire, at {rate} tokens a second", own, "streams", beside, held[best], ratio_at_least=6)
