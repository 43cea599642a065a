import { approval, connectionTo, headless, mount, plain, shown, textOf } from "./langchain.mjs";

const { useStream } = await import("@langchain/langgraph-sdk/react");

export function open({ server, thread, storage, tools }) {
  const session = {
    getItem: (key) => storage.get(key) ?? null,
    setItem: (key, value) => storage.set(key, value),
    removeItem: (key) => storage.delete(key),
  };
  const connection = connectionTo(server);
  const heard = [];
  const own = headless(tools);
  let stream;
  const close = mount(() => {
    stream = useStream({
      ...connection,
      threadId: thread,
      reconnectOnMount: () => session,
      fetchStateHistory: true,
      tools: own,
      onCustomEvent: (data) => heard.push(data),
      onUpdateEvent: (data, { namespace }) => namespace && heard.push(data),
      filterSubagentMessages: true,
      ...storage.get("options"),
    });
    void [stream.messages, stream.toolProgress]; // the hook asks only for what is read
    return null;
  });

  const submit = (input, options) => stream.submit(input, { streamSubgraphs: true, ...options });
  const before = (message) => stream.getMessagesMetadata(message).firstSeenState.parent_checkpoint;
  const saying = (text) => stream.messages.findLast((message) => textOf(message) === text);
  const branches = (message) => stream.getMessagesMetadata(message)?.branchOptions ?? [];
  return {
    close,
    submit,
    configure: (options) => storage.set("options", options), // for the next reload
    send: (content, options) => submit({ messages: [{ type: "human", content }] }, options),
    resume: (reply, id) => submit(null, { command: { resume: id ? { [id]: reply } : reply } }),
    approve: () => submit(null, { command: { resume: Object.fromEntries(stream.interrupts.map((i) => [i.id, approval(i)])) } }),
    stop: () => stream.stop(),
    regenerate: () => submit(undefined, { checkpoint: before(stream.messages.at(-1)) }),
    edit: (old, content) => submit({ messages: [{ type: "human", content }] }, { checkpoint: before(saying(old)) }),
    switchBranch: (text, n) => stream.setBranch(branches(saying(text))[n]),
    state: () => ({
      ...shown(stream),
      busy: stream.isLoading || stream.isThreadLoading,
      raw: {
        messages: stream.messages.map(plain),
        values: { ...stream.values, messages: undefined },
        interrupts: stream.interrupts,
        subagents: [...stream.subagents.values()].map(({ id, status, messages }) => ({ id, status, said: messages.map(textOf) })),
        tools: stream.toolProgress,
        heard,
      },
    }),
  };
}
