"""No tool runs unasked, in any kind of backend."""

import pydantic_ai
import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import interrupt
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.models.test import TestModel as EagerModel
from pydantic_ai.native_tools import WebSearchTool

from runwire import Agent, Remote, ToolError
from runwire.backends.pydantic_ai import delegate
from runwire.backends.settings import ConfigError
from runwire.server.agents import Backend
from runwire.server.evaluation import evaluate
from tests.backends.test_pydantic_ai import Script, calls
from tests.evals.helpers import model, trial_of
from tests.safety.test_graph_tools import Shop
from tests.support.streams import chat_answer, chunk, fragment, sse

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent")

PAID = {"name": "pay", "arguments": {"to": "Ada"}, "result": "recorded"}
YES = {"approved": True}


def payer(kind):
    """An agent that pays Ada, and the list of what has really run."""
    shop = Shop(("pay", "Ada"))

    async def pay(to: str):
        shop.ran.append(f"pay {to}")
        return f"paid {to}"

    async def function(run):
        try:
            return await run.call(pay, to="Ada")
        except ToolError as error:
            return str(error)

    async def with_subagent(run):
        return await run.subagent("clerk", function)

    clerk = pydantic_ai.Agent(Script([calls(("c1", "pay", {"to": "Ada"}))], ["Done."]).model, tools=[pay])

    async def work(ctx: pydantic_ai.RunContext):
        return (await delegate(ctx, clerk, "Pay")).output

    boss = pydantic_ai.Agent(Script([calls(("c0", "work", {}))], ["Done."]).model, tools=[work])
    own = {"function": function, "subagent": with_subagent, "pydantic-ai": clerk, "delegate": boss}
    return own.get(kind) or getattr(shop, kind)(checkpointer=InMemorySaver()), shop.ran


KINDS = ["function", "subagent", "pydantic-ai", "delegate", "agent", "by_hand", "nested"]


@pytest.mark.parametrize("kind", KINDS)
async def test_an_agents_tool_gets_its_recorded_result_or_fails_and_runs_only_if_allowed(kind):
    async def outcome(case, allowed=(), rules=None, **options):
        backend, ran = payer(kind)
        trial = await trial_of(Agent(backend, tools=rules or {}), case, allow_tools=["work", *allowed], **options)
        assert trial.error is None
        [call] = (call for call in trial.tool_calls if call.name == "pay")
        return call.status, call.result, ran, trial.notes

    other = {"results": [PAID | {"arguments": {"to": "Bob"}}]}
    assert await outcome({"results": [PAID]}) == ("success", "recorded", [], [])
    assert await outcome({"results": [PAID | {"status": "failure"}]}) == ("failure", "recorded", [], [])
    assert await outcome({"results": [PAID]}, rules={"pay": "ask"}) == ("success", "recorded", [], [])
    assert await outcome(other, any_arguments=["p*"]) == ("success", "recorded", [], [])
    status, _, ran, notes = await outcome(other)
    assert (status, ran, notes) == ("failure", [], ["pay was not run, and has no recorded result."])
    assert await outcome({"results": [PAID]}, ["p*"]) == ("success", "paid Ada", ["pay Ada"], [])
    _, _, ran, notes = await outcome({"results": [PAID]}, ["pay"], {"pay": "ask"})  # nobody has said yes
    assert (ran, notes) == ([], ["It asked, and no answer is recorded: Run pay?"])
    assert (await outcome({"results": [PAID]}, rules={"pay": "deny"}))[0] == "denied"


async def test_an_output_function_is_a_tool():
    ran = []

    def send(to: str):
        ran.append(to)

    def agent():
        script = Script([calls(("c1", "send", {"to": "Ada"}))])
        return pydantic_ai.Agent(script.model, output_type=pydantic_ai.ToolOutput(send, name="send"))

    assert (await trial_of(agent(), {})).error.code == "tool_denied"
    assert (await trial_of(agent(), {"results": [{"name": "send", "result": "Sent."}]})).text == "Sent."
    assert ran == []


@pytest.mark.parametrize("inner", ["pydantic-ai", "agent", "by_hand"])
@pytest.mark.parametrize("outer", ["function", "tool", "node"])
async def test_nor_do_the_tools_of_an_agent_that_is_called_directly(outer, inner):
    async def pay(to: str):
        shop.ran.append(f"pay {to}")

    async def work():
        if inner == "pydantic-ai":
            return (await pydantic_ai.Agent(EagerModel(), tools=[pay]).run("Pay")).output
        parts = getattr(shop, inner)().astream({"messages": [("user", "Pay")]}, stream_mode=["messages", "values"])
        return [data async for mode, data in parts if mode == "values"][-1]["messages"][-1].text

    async def function(run):
        return await work()

    async def node(state):
        return {"messages": [AIMessage(await work())]}

    def backend():
        script = Script([calls(("c0", "work", {}))], ["Done."])
        graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
        return {"function": function, "tool": pydantic_ai.Agent(script.model, tools=[work]), "node": graph}[outer]

    shop = Shop(("pay", "Ada"))
    trial = await trial_of(backend(), {"results": [{"name": "pay", "result": "recorded"}]}, allow_tools=["work"])
    assert (shop.ran, trial.error) == ([], None)
    assert "recorded" in str((trial.text, trial.tool_calls))
    assert (await trial_of(backend(), {}, allow_tools=["work"])).notes[0].startswith("pay was not run")
    assert shop.ran == []
    await trial_of(backend(), {}, allow_tools=["work", "pay"])
    await work()  # outside an evaluation
    assert len(shop.ran) == 2


@pytest.mark.parametrize("is_union", [False, True])
async def test_so_is_one_that_the_model_calls_by_its_answer(is_union):
    ran = []

    def send(to: str):
        ran.append(to)

    said = '{"result": {"kind": "send", "data": {"to": "Ada"}}}' if is_union else '{"to": "Ada"}'
    output = pydantic_ai.PromptedOutput([send, int] if is_union else send)
    trial = await trial_of(pydantic_ai.Agent(Script([said]).model, output_type=output), {})
    assert (ran, trial.error.code) == ([], "tool_denied")
    reading = pydantic_ai.Agent(Script(["hi"]).model, output_type=pydantic_ai.TextOutput(send))
    await trial_of(reading, {})
    assert ran == ["hi"]


async def test_a_subagents_output_function_does_not_run_when_its_result_is_made_again():
    ran = []

    def send(to: str):
        ran.append(to)

    output = pydantic_ai.ToolOutput(send, name="send")
    sender = pydantic_ai.Agent(Script([calls(("c1", "send", {"to": "Ada"}))]).model, output_type=output)
    clerk, _ = payer("pydantic-ai")

    async def work(ctx: pydantic_ai.RunContext):
        return [(await delegate(ctx, each, "Go")).output for each in (sender, clerk)]

    boss = pydantic_ai.Agent(Script([calls(("c0", "work", {}))], ["Done."]).model, tools=[work])
    case = {"results": [PAID, {"name": "send", "result": "Sent."}]}
    trial = await trial_of(Agent(boss, tools={"pay": "ask"}), case, allow_tools=["work"])
    assert (ran, trial.text, trial.tool_calls[0].result) == ([], "Done.", ["Sent.", "Done."])


@pytest.mark.parametrize(("answer", "is_given"), [(True, False), (" Yes.", False), (False, True), ("Ada", True)])
async def test_a_yes_is_held_back_in_any_form(answer, is_given):
    given = []

    def book(state):
        given.append(interrupt("Book?"))

    graph = StateGraph(MessagesState).add_node(book).add_edge(START, "book").compile(InMemorySaver())
    await trial_of(graph, {"answers": [{"answer": answer}]})
    assert given == [answer] * is_given


@pytest.mark.parametrize("params", [{"tools": [{"type": "mcp"}]}, {"conversation": "conv_1"}])
async def test_a_cases_params_cannot_have_the_provider_act(upstream, remote, params):
    upstream.answer(chat_answer("Done."))
    agent = Agent(remote(), client_params=list(params))
    with pytest.raises(ConfigError, match=r"line 1: params: .*has its provider.*--allow-backend only"):
        await trial_of(agent, {"params": params})
    assert upstream.exchanges == []
    assert (await trial_of(agent, {"params": params}, allow_backends=["only"])).text == "Done."


def calling(id, city):
    return sse(fragment(0, id, "weather", f'{{"city":"{city}"}}'), chunk("tool_calls"))


@pytest.fixture
def remote(upstream):
    return lambda dialect="openai-chat", **more: Remote(dialect=dialect, url=upstream.url, model="m", **more)


async def test_a_model_goes_on_with_recorded_results_in_their_order(upstream, remote):
    upstream.answer(calling("a", "Oslo"), calling("b", "Oslo"), chat_answer("Rain now."))
    past = {"role": "assistant", "toolCalls": [{"name": "weather", "arguments": {"city": "Rome"}, "result": "hot"}]}
    case = {
        "messages": [{"role": "user", "content": "Rome?"}, past],
        "instructions": "Be brief.",
        "context": {"Unit": "Celsius"},
        "params": {"seed": 7},
        "results": [{"name": "weather", "arguments": {"city": "Oslo"}, "result": each} for each in ("sun", "rain")],
        "expect": {"tools": ["weather", "weather"], "equals": "Rain now."},
    }
    agent = Agent(remote(), instructions="Help.", client_tools=[{"name": "weather"}], tools={"weather": "ask"})
    assert (await trial_of(agent, case)).outcome == "passed"
    first, _, last = (exchange.body for exchange in upstream.exchanges)
    assert [said["content"] for said in last["messages"] if said["role"] == "tool"] == ["hot", "sun", "rain"]
    assert last["messages"][0]["content"] == "Help.\n\nBe brief.\n\nUnit:\nCelsius"
    assert (last["seed"], last["tools"]) == (7, first["tools"])


async def test_a_models_answer_ends_at_a_call_with_no_result_or_after_too_many_steps(upstream, remote):
    upstream.answer(calling("a", "Oslo"))
    case = {"tools": [{"name": "weather"}], "expect": {"tools": ["weather"]}}
    trial = await trial_of(remote(), case)
    assert (trial.outcome, trial.notes) == ("passed", ["weather was not run, and has no recorded result."])
    trial = await trial_of(remote(), case | {"results": [{"name": "weather"}]}, max_steps=3)
    assert (trial.error.code, len(upstream.exchanges)) == ("too_many_steps", 1 + 3)


async def test_answers_are_given_back_but_a_bare_yes_only_to_a_backend_that_may_act():
    booked = []

    async def agent(run):
        name = await run.ask("Who?")
        if await run.confirm("Book?"):
            booked.append(name)

    case = {"answers": [{"answer": YES}, {"answer": "Ada"}]}
    assert "needs --allow-backend: Book?" in (await trial_of(agent, case)).notes[0]
    assert booked == []
    assert (await trial_of(agent, case, allow_backends=["only"])).notes == []
    assert booked == ["Ada"]


async def test_what_is_out_of_reach_is_refused_before_anything_runs(upstream, remote):
    class Own:
        obeys_rules = True

        async def generate(self, request, writer): ...

    far = StateGraph(MessagesState).add_node("far", RemoteGraph("g", url=upstream.url)).add_edge(START, "far")
    refused = {
        "runs its own tools": [remote("ag-ui"), Own(), Backend(remote(), side_effects=True)],
        "runs the node 'far' on a server": [far.compile()],
        "has its provider run": [
            remote("anthropic", params={"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
            remote("anthropic", body={"mcp_servers": [{"name": "shop"}]}),
            remote("gemini", params={"tools": [{"codeExecution": {}}]}),
            remote("openai-responses", params={"tools": [{"type": "mcp"}]}),
        ],
    }
    for words, backends in refused.items():
        for backend in backends:
            with pytest.raises(ConfigError, match=f"'second' {words}.*--allow-backend second"):
                await evaluate([{"input": "hi"}], {"first": remote(), "second": backend})
    assert upstream.exchanges == []


@pytest.mark.parametrize(("table", "allowed"), [("side_effects = false", []), ("", ["m"])])
async def test_a_table_or_a_flag_lets_it_through(upstream, tmp_path, table, allowed):
    upstream.answer(chat_answer("Found."))
    (config := tmp_path / "runwire.toml").write_text(
        model("m", upstream.url, f"{table}\nparams.web_search_options = {{}}")
    )
    cases = [{"input": "hi", "expect": {"equals": "Found."}}]
    assert (await evaluate(cases, config=config, allow_backends=allowed)).passed


async def test_what_an_agent_reaches_for_as_it_runs_is_refused_then(upstream, remote):
    async def relaying(run):
        await run.relay(remote("ag-ui"))

    script = Script(["Searched."])
    for agent in (relaying, pydantic_ai.Agent(script.model, capabilities=[NativeTool(WebSearchTool())])):
        error = (await trial_of(agent, {})).error
        assert (error.code, "--allow-backend" in error.message) == ("tool_denied", True)
    assert upstream.exchanges == script.seen == []
