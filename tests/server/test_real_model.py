"""A real model, through each dialect that its server speaks, to the stock AG-UI client."""

import json
import os

import pytest

from tests.support.ag_ui import shown, tool_result, user

SERVER = os.environ.get("RUNWIRE_TEST_MODEL")
needs_model = pytest.mark.skipif(
    not SERVER, reason="needs llama-server: start tests/real_model/serve.sh and set RUNWIRE_TEST_MODEL"
)
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"name": "get_weather", "description": "Get the weather in a city", "parameters": CITY}]


@needs_model
@pytest.mark.timeout(300)
@pytest.mark.parametrize(("dialect", "path"), [("openai-chat", "/v1"), ("openai-responses", "/v1"), ("anthropic", "")])
async def test_three_turns_with_a_tool_call(serve, open_page, dialect, path):
    gateway = await serve("params = { temperature = 0, max_tokens = 48 }", dialect=dialect, url=SERVER + path)
    page = await open_page(gateway)
    [call_id] = (await page.run(user("What is the weather in Paris?"), tools=TOOLS))["ending"]["outcome"][
        "pendingToolCallIds"
    ]
    function = page.messages[-1]["toolCalls"][0]["function"]
    assert (function["name"], list(json.loads(function["arguments"]))) == ("get_weather", ["city"])
    await page.run(tool_result(call_id, "Sunny, 21 C"), tools=TOOLS)
    for question in ("What is the capital of France?", "And of Italy?"):
        ending = (await page.run(user(question)))["ending"]
        assert ending["type"] == "RUN_FINISHED"
        assert ending["usage"][0]["outputTokens"] > 0
    roles = ["user", "assistant", "tool", "assistant", "user", "assistant", "user", "assistant"]
    assert [role for role, _ in shown(page.messages)] == roles
    assert all(text for _, text in shown(page.messages)[2:])
    reloaded = await open_page(gateway)
    await reloaded.run()
    assert shown(reloaded.messages) == shown(page.messages)
    await gateway.events()
