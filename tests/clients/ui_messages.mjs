// The AI SDK's chat without React, and what a view of its messages shows.
export function plainChat(ai, { messages = [], ...options }) {
  const state = {
    status: "ready",
    messages,
    snapshot: (thing) => structuredClone(thing),
    pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
    popMessage: () => (state.messages = state.messages.slice(0, -1)),
    replaceMessage: (at, message) => (state.messages = state.messages.with(at, structuredClone(message))),
  };
  return new (class extends ai.AbstractChat {})({ ...options, state });
}

export const joined = (parts, type) => parts.map((part) => (part.type === type ? part.text : "")).join("");

export function shown(messages) {
  const calls = messages.flatMap(({ parts }) => parts).filter((part) => part.toolCallId && part.type !== "tool-question");
  return {
    messages: messages.map(({ role, parts }) => [role, joined(parts, "text")]).filter(([, text]) => text),
    calls: calls.map((part) => ({
      name: part.toolName ?? part.type.slice("tool-".length),
      arguments: part.input ?? null,
      result: part.output ?? part.errorText ?? null,
    })),
  };
}
