"""runwire's OpenAI route beside LiteLLM's proxy, under the relay's load. The proxy has one worker and no database.

Each request brings its master key. It is installed under .cache/peers on first use. It needs the machine to itself.
"""

import json
import secrets
import subprocess
import sys

from benchmarks.figure import Figure
from benchmarks.relay.compare import WORK, capacity, runwire, subject

VENV = WORK / "litellm"
MODEL = {"model": "openai/mock", "api_base": "{upstream}", "api_key": "none"}
CONFIG = {"model_list": [{"model_name": "default", "litellm_params": MODEL}], "litellm_settings": {"telemetry": False}}
# Each of these it would otherwise fetch from the internet.
LOCAL = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")


def litellm():
    if not (VENV / "bin/litellm").exists():
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
        subprocess.run([VENV / "bin/pip", "install", "-q", "litellm[proxy]"], check=True)
    saving = ["sh", "-c", 'printf %s "$1" >"$0"; shift; exec "$@"', "{scratch}/litellm.yaml", json.dumps(CONFIG)]
    env = ["env", "LITELLM_MODE=PRODUCTION", "LITELLM_LOG=ERROR", *(f"LITELLM_LOCAL_{name}=True" for name in LOCAL)]
    key = f"sk-{secrets.token_hex(32)}"
    env.append(f"LITELLM_MASTER_KEY={key}")
    serve = [VENV / "bin/litellm", "--config", "{scratch}/litellm.yaml", "--host", "127.0.0.1", "--port", "{port}"]
    route = {"path": "/v1/chat/completions", "body": "openai", "key": key}
    return subject(WORK, "litellm", [*saving, *env, *serve], sys.executable, **route)


def burst_us(measure, tokens):
    row = measure(streams=40, rate=0, tokens=tokens, ramp=1)
    assert row["lost"] == 0, row
    return row["cpu_us_per_token"]


def figures():
    peer, own = litellm(), runwire("openai/v1/chat/completions", body="openai")
    yield Figure("The OpenAI route, in a burst", burst_us(own, 2000), "µs a token", "LiteLLM", burst_us(peer, 200))
    yield Figure("LiteLLM's proxy, at 50 tokens a second", held := capacity(peer, 14, 50), "streams")
    yield Figure("runwire's OpenAI route, at 50 tokens a second", capacity(own, 850, 50), "streams", "LiteLLM", held)
