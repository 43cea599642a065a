"""The stock AG-UI client, in a Node process."""

import asyncio
import json
import shutil
import subprocess
import uuid

import pytest

from tests.support.streams import ROOT

CLIENTS = ROOT / "tests/clients"


def user(text, id=None):
    return {"id": id or str(uuid.uuid4()), "role": "user", "content": text}


def tool_result(call_id, text):
    return {"id": str(uuid.uuid4()), "role": "tool", "toolCallId": call_id, "content": text}


def shown(messages):
    return [(message["role"], message.get("content") or "") for message in messages]


def require_clients():
    if not shutil.which("node") or not (CLIENTS / "node_modules").exists():
        pytest.skip("needs node and npm, for the stock AG-UI client")


class Page:
    def __init__(self, url, thread):
        require_clients()
        self.messages = []
        self._args = [CLIENTS / "ag_ui.mjs", url, thread]

    async def __aenter__(self):
        pipe = subprocess.PIPE
        self._node = await asyncio.create_subprocess_exec("node", *self._args, stdin=pipe, stdout=pipe, limit=1 << 26)
        return self

    async def __aexit__(self, *_):
        self._node.kill()
        await self._node.wait()

    async def run(self, *add, messages=None, stop_after=None, cut=False, **parameters):
        """Add messages and run the agent. `stop_after` presses Stop after that many deltas."""
        request = {"add": add, "messages": messages, "parameters": parameters, "stopAfter": stop_after}
        self._node.stdin.write(json.dumps(request).encode() + b"\n")
        seen = json.loads(await self._node.stdout.readline())
        self.messages = seen["messages"]
        if not stop_after and not cut:
            assert seen["thrown"] is None
            assert seen["warnings"] == []
            assert seen["ending"], "the stream had no terminal event"
        return seen
