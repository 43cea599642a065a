"""The example apps in a real browser, and the manual's components."""

import re

import pytest

from tests.conversations.helpers import sent, until
from tests.frontends.browser import bundle, chromium, free_port, site
from tests.test_docs import examples, pages_with

STOP_BUTTONS = {"use-chat": "#stop", "copilotkit": "[data-testid=copilot-send-button]:has(.lucide-square)"}


@pytest.mark.parametrize("example", STOP_BUTTONS)
async def test_an_app_behind_nginx_streams_survives_a_reload_and_stops(example, serve, upstream, cleanup, tmp_path):
    port, stop = free_port(), STOP_BUTTONS[example]
    gateway = await serve(top=f'origins = ["http://127.0.0.1:{port}"]')
    url = await cleanup.enter_async_context(site(example, gateway.url, tmp_path, port))
    do = await cleanup.enter_async_context(chromium())

    def words(text):
        return re.findall(r"\b(?:ping|alpha|beta|gamma|pong|delta)\b", text)

    await do("open", url)
    await do("send", "ping")
    (first := await upstream.next()).say("alpha ")
    await do("see", "alpha")  # so nginx holds nothing back
    await do("reload")
    await do("see", "alpha")
    first.say("beta ")
    await do("see", "alpha beta")
    first.finish("gamma")
    await do("see", "alpha beta gamma")
    assert words(await do("lose", stop)) == ["ping", "alpha", "beta", "gamma"]

    await do("send", "pong")
    (second := await upstream.next()).say("delta ")
    assert sent(upstream) == ["ping", "alpha beta gamma", "pong"]
    await do("see", "delta")
    await do("reload")
    await do("see", "delta")
    await do("click", stop)
    await until(second.closed.is_set)
    await do("lose", stop)
    await do("reload")
    assert words(await do("see", "delta")) == ["ping", "alpha", "beta", "gamma", "pong", "delta"]


@pages_with("jsx")
def test_the_manuals_components_compile_against_the_real_packages(page, tmp_path):
    for n, example in enumerate(examples(page, "jsx")):
        (entry := tmp_path / f"example_{n}.jsx").write_text(example)
        bundle(entry, tmp_path / "out")
