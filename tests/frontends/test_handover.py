"""One thread, taken up by one frontend after another."""

import pytest

from tests.frontends.backends import KINDS, Mind, backend
from tests.frontends.tabs import Tab

ORDER = ("vercel-ui", "ag-ui", "langgraph-sdk", "langchain-react", "copilotkit", "vercel-ui")


@pytest.mark.parametrize("kind", KINDS[:2])
async def test_each_has_the_whole_history_and_answers_what_the_last_was_asked(kind, host, upstream, cleanup):
    mind = Mind()
    server, texts, paid = await host(await backend(kind, mind, upstream, cleanup)), [], []
    for n, frontend in enumerate(ORDER):
        async with Tab(frontend, server.url) as tab:
            if texts:
                await tab.until(questions=1, busy=False)
                await tab.do("approve")
                texts += ["got paid"]
                await tab.shows(*texts, questions=0)
            await tab.do("send", f"word{n}")
            texts += [f"word{n}", f"saw {'|'.join([*texts[::2], f'word{n}'])}"]
            await tab.shows(*texts)
            await tab.do("send", "pay")
            texts += ["pay"]
            paid += (await tab.shows(*texts, questions=1))["ran"]
    assert len(paid + mind.ran) == len(ORDER) - 1
    assert not any("variants" in run for run in (await server.view())["runs"])
