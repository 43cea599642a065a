"""The manual's migration, as it is written, on the real model."""

import re
import shutil
import socket

import pytest

from tests.server.test_real_model import SERVER, needs_model
from tests.support.streams import ROOT
from tests.test_docs import examples, succeeds

# On a busy machine a reload may take longer than the page waits, so here it waits for the server's word.
_WAITING = """
trap 'kill $(jobs -p) 2> /dev/null || true' EXIT
exec 2> errors.log
sed() { reloads=$(grep -c reloaded errors.log || true); command sed "$@"; }
sleep() {
  command sleep 0.1
  until [ "$(grep -c reloaded errors.log)" -gt "${reloads:--1}" ]; do command sleep 0.1; done
  command sleep "$1"
}
"""


@needs_model
@pytest.mark.timeout(240)
async def test_the_migration_of_the_manual(tmp_path):
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = "".join(examples(ROOT / "docs/migration.md", "sh"))
    script = script.replace("8000", str(port)).replace("http://127.0.0.1:8080", SERVER)
    printed = await succeeds("bash", "-euo", "pipefail", "-c", _WAITING + script, cwd=tmp_path)
    assert "thrifty is worse than old" in printed
    assert "Paris" in (tmp_path / "eval.html").read_text()
    assert re.search(r"default +old +new\nruns +7 in 7 threads +4 in 4 threads", printed), printed
    assert re.search(r'"backend":"new"\n.*Paris.*\n.*Rome', printed), printed
    assert "Traceback" not in (tmp_path / "errors.log").read_text()
