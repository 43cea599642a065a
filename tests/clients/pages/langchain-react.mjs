import { approval, connectionTo, createElement, headless, mount, plain, shown, textOf } from "./langchain.mjs";

const { useChannel, useMessageMetadata, useMessages, useStream } = await import("@langchain/react");

export function open({ server, thread, tools }) {
  const own = headless(tools);
  const connection = connectionTo(server);
  const said = {};
  let stream, last, heard;

  function Subagent({ of, target }) {
    said[target.id] = useMessages(of, target).map(textOf);
    return null;
  }

  const close = mount(() => {
    stream = useStream({ ...connection, threadId: thread, tools: own });
    last = useMessageMetadata(stream, stream.messages.findLast((message) => message.type === "ai")?.id);
    heard = useChannel(stream, ["custom"]);
    return below().map((target) => createElement(Subagent, { key: target.id, of: stream, target }));
  });

  function below() {
    return [...stream.subagents.values(), ...stream.subgraphs.values()];
  }

  const refused = () => {}; // the hook also keeps it as its error
  return {
    close,
    submit: (input, options) => stream.submit(input, options),
    send: (content, options) => stream.submit({ messages: [{ type: "human", content }] }, options),
    resume: (reply, interruptId = stream.interrupt.id) => stream.respond(reply, { interruptId }).catch(refused),
    approve: () => stream.respondAll(Object.fromEntries(stream.interrupts.map((i) => [i.id, approval(i)]))),
    async stop() {
      const [run] = await stream.client.runs.list(stream.threadId, { limit: 1 });
      if (run) await stream.client.runs.cancel(stream.threadId, run.run_id);
    },
    async regenerate() {
      while (!last?.parentCheckpointId) await new Promise((resolve) => setTimeout(resolve, 10)); // a disabled button
      return stream.submit(null, { forkFrom: last.parentCheckpointId });
    },
    edit(old, content) {
      const { id } = stream.messages.findLast((message) => textOf(message) === old);
      return stream.submit({ messages: [{ type: "human", id, content }] });
    },
    state: () => ({
      ...shown(stream),
      busy: stream.isLoading || stream.isThreadLoading,
      raw: {
        messages: stream.messages.map(plain),
        values: { ...stream.values, messages: undefined },
        interrupts: stream.interrupts,
        subagents: below().map(({ id, status }) => ({ id, status, said: said[id] ?? [] })),
        tools: stream.toolCalls.map(({ name, input, output, status, error }) => ({ name, input, output, status, error })),
        heard: heard.map((event) => event.params.data),
      },
    }),
  };
}
