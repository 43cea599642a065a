import { HttpAgent } from "@ag-ui/client";

// What a view of AG-UI messages shows. A subagent's are kept apart by their tag.
export function shown(messages) {
  const own = messages.filter((message) => !message.subagentRunId);
  const result = (call) => own.find((message) => message.toolCallId === call.id)?.content ?? null;
  return {
    messages: own.filter((m) => ["user", "assistant"].includes(m.role) && m.content).map((m) => [m.role, m.content]),
    calls: own
      .flatMap((message) => message.toolCalls ?? [])
      .map((call) => ({ name: call.function.name, arguments: call.function.arguments, result: result(call) })),
  };
}

export function open({ server, thread, tools }) {
  const agent = new HttpAgent({ url: `${server}/agents/default/ag-ui`, threadId: thread });
  const heard = [];
  let runId, error, pending, busy;
  agent.subscribe({
    onRunStartedEvent: ({ event }) => void (runId = event.runId),
    onRunErrorEvent: ({ event }) => void (error = event.message),
    onRunFinishedEvent: ({ event }) => void (pending = event.outcome?.pendingToolCallIds),
    onEvent: ({ event }) => void (/^(CUSTOM|STEP|SUBAGENT)/.test(event.type) && heard.push(event)),
  });

  async function run(parameters) {
    [error, pending, busy] = [null, null, true];
    await agent.runAgent(parameters).catch((thrown) => (error = String(thrown)));
    for (const call of agent.messages.flatMap((m) => m.toolCalls ?? []).filter(({ id }) => pending?.includes(id))) {
      const content = tools[call.function.name](JSON.parse(call.function.arguments));
      agent.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId: call.id, content });
    }
    if (pending) await run();
    busy = false;
  }

  run();
  return {
    send(content) {
      agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
      return run();
    },
    approve() {
      const yes = ({ id }) => ({ interruptId: id, status: "resolved", payload: { approved: true } });
      return run({ resume: agent.pendingInterrupts.map(yes) });
    },
    stop: () => fetch(`${server}/v1/threads/${thread}/runs/${runId}/cancel`, { method: "POST" }),
    regenerate() {
      agent.setMessages(agent.messages.slice(0, agent.messages.findLastIndex((m) => m.role === "user") + 1));
      return run();
    },
    state: () => ({
      ...shown(agent.messages),
      questions: agent.pendingInterrupts.length,
      busy,
      error,
      raw: [agent.messages, agent.state, agent.pendingInterrupts, heard],
    }),
  };
}
