"""An example app in Chromium, behind nginx with its default buffering."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
from contextlib import asynccontextmanager, suppress

import pytest

from tests.conversations.helpers import until
from tests.support.ag_ui import CLIENTS, require_clients
from tests.support.streams import ROOT

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off;
  types { text/html html; text/css css; text/javascript js; }
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  server {
    listen 127.0.0.1:%d;
    root site;
    location /agents/ { proxy_pass %s; }
  }
}
"""


def program(name):
    if not (found := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip(f"needs {name}")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def bundle(entry, out):
    require_clients()
    flags = [f"--loader:.{kind}=empty" for kind in ("woff", "woff2", "ttf")]
    words = [CLIENTS / "node_modules/.bin/esbuild", entry, "--bundle", "--jsx=automatic", "--format=esm", *flags]
    env = os.environ | {"NODE_PATH": str(CLIENTS / "node_modules")}
    done = subprocess.run([*words, "--log-level=error", f"--outdir={out}"], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@asynccontextmanager
async def running(*words, **options):
    process = await asyncio.create_subprocess_exec(*words, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


@asynccontextmanager
async def site(example, gateway_url, folder, port):
    nginx, source = program("nginx"), ROOT / "examples" / example
    await asyncio.to_thread(bundle, source / "app.jsx", folder / "site/dist")
    shutil.copy(source / "index.html", folder / "site")
    (folder / "nginx.conf").write_text(NGINX % (port, gateway_url))

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    async with running(nginx, "-p", folder, "-e", "stderr", "-c", "nginx.conf"):
        await until(listens)
        yield f"http://127.0.0.1:{port}"


@asynccontextmanager
async def chromium():
    """Yields a function that takes the commands of tests/clients/browser.mjs."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    async with running("node", CLIENTS / "browser.mjs", program("chromium"), **pipes) as node:

        async def do(*command):
            node.stdin.write(json.dumps(command).encode() + b"\n")
            seen = json.loads(await node.stdout.readline())
            assert seen["faults"] == [], seen
            return seen["text"]

        yield do
        node.stdin.close()
        await node.wait()
