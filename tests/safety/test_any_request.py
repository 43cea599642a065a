"""Schemathesis makes requests from /openapi.json, valid and not, and none may get a 5xx.

For a longer run, set RUNWIRE_TEST_EXAMPLES to the number of requests for each route, and pass `--timeout 0`.
"""

import asyncio
import os
from collections import Counter
from random import Random

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.support import logins
from tests.support.gateway import Gateway

EXAMPLES = int(os.environ.get("RUNWIRE_TEST_EXAMPLES", "0"))
DEMO = '[backends.demo]\nadapter = "runwire.backends.demo:research"\n[agents.default]\n'
ACTION = {"kind": "action", "name": "save"}


async def real_ids(server, thread):
    """Of a thread that has an answer, calls, a surface and an open question."""
    run = (await server.run(thread=thread))[0]["runId"]
    await server.run([ACTION | {"surfaceId": f"report-{run}"}], thread)
    view = await server.view(thread)
    return {
        **{name: ["default"] for name in ("agent", "agentid", "model")},
        **{name: [thread] for name in ("thread", "threadid", "chat")},
        "surfaceid": list(view["surfaces"]),
        "checkpointid": [f"{view['seq']:012}"],
        **dict.fromkeys(("run", "runid", "parentrunid"), ids_of(view["runs"])),
        **dict.fromkeys(("id", "messageid", "frommessageid"), ids_of(view["messages"])),
        "toolcallid": ids_of(view["toolCalls"]),
        "interruptid": ids_of(view["interrupts"]),
    }


def ids_of(items):
    return [item["id"] for item in items]


def mixed(value, ids, random, depth=4):
    """With real ids in most of the places that take one."""
    if depth and isinstance(value, list):
        return [mixed(item, ids, random, depth - 1) for item in value]
    if not (depth and isinstance(value, dict)):
        return value
    real = {key: ids.get(str(key).replace("_", "").lower()) for key in value}
    return {
        key: random.choice(real[key]) if real[key] and random.random() < 0.9 else mixed(item, ids, random, depth - 1)
        for key, item in value.items()
    }


def explore(url, headers, threads):
    statuses, faults = Counter(), []
    with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=30) as http:
        schema = schemathesis.openapi.from_dict(http.get("/openapi.json").json())
        operations = [result.ok() for result in schema.get_all_operations()]
        for operation in sorted(operations, key=lambda operation: operation.method.upper() == "DELETE"):
            modes = schemathesis.GenerationMode if EXAMPLES else [schemathesis.GenerationMode.POSITIVE]
            cases = st.one_of([operation.as_strategy(mode) for mode in modes])

            @settings(max_examples=EXAMPLES or 3, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
            @given(cases, st.integers().map(Random))
            def send(case, random):
                ids = random.choice(threads)
                for part in ("path_parameters", "query", "body"):
                    setattr(case, part, mixed(getattr(case, part), ids, random))
                sent = case.as_transport_kwargs(base_url=url)
                body = {"json": sent["json"]} if "json" in sent else {}
                # Only the head is read, since a stream may follow its thread for ever.
                with http.stream(sent["method"], sent["url"], params=sent["params"], **body) as response:
                    statuses[response.status_code] += 1
                    if response.status_code >= 500:
                        faults.append((response.request, body, response.read()))

            send()
    return statuses, faults


@pytest.mark.parametrize("has_login", [True, False] if EXAMPLES else [True])
async def test_no_request_gets_a_server_error(tmp_path, has_login):
    (tmp_path / "runwire.toml").write_text(DEMO + f"[auth]\n{logins.JWT}\n" * has_login)
    headers = logins.signed_in(seconds=86400, tenant="north", roles=["operator"]) if has_login else {}
    async with Gateway(tmp_path, "serve", env=logins.ENV) as server:
        server.http.headers.update(headers)
        threads = await asyncio.gather(*(real_ids(server, f"t{n}") for n in range(4)))
        statuses, faults = await asyncio.to_thread(explore, server.url, headers, threads)
        print(statuses)
        assert not faults
        assert statuses[200] + statuses[202] > statuses.total() / 10
