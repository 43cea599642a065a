import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";
import { useEffect } from "react";
import { createRoot } from "react-dom/client";

const api = "/agents/default/vercel-ui";
const id = (localStorage.useChatThread ??= crypto.randomUUID());
const history = await (await fetch(`${api}/${id}/messages`)).json();

function Part({ part, decide }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "reasoning") return <p className="aside">{part.text}</p>;
  if (part.type === "data-subagent") return <p className="aside">{`${part.data.name}: ${part.data.status}`}</p>;
  if (part.state !== "approval-requested") return null;
  return (
    <p>
      {part.input.message ?? JSON.stringify(part.input)}{" "}
      <button onClick={() => decide({ id: part.approval.id, approved: true })}>Approve</button>
      <button onClick={() => decide({ id: part.approval.id, approved: false })}>Refuse</button>
    </p>
  );
}

function Chat() {
  const { messages, status, error, sendMessage, regenerate, resumeStream, addToolApprovalResponse } = useChat({
    id,
    messages: history,
    resume: true,
    transport: new DefaultChatTransport({ api }),
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  });
  useEffect(() => {
    if (error?.message.startsWith("answer_changed")) resumeStream();
  }, [error]);
  const stop = () => fetch(`${api}/${id}/stop`, { method: "POST" });
  const startOver = () => (localStorage.removeItem("useChatThread"), location.reload());

  return (
    <>
      {messages.map((message) => (
        <div key={message.id} className={message.role}>
          {message.parts.map((part, n) => <Part key={n} part={part} decide={addToolApprovalResponse} />)}
        </div>
      ))}
      {error && <p role="alert">{error.message}</p>}
      <form action={(form) => void sendMessage({ text: form.get("text") })}>
        <input name="text" aria-label="Message" required autoFocus />
        {status === "submitted" || status === "streaming" ? (
          <button type="button" id="stop" onClick={stop}>Stop</button>
        ) : (
          <button type="button" disabled={!messages.length} onClick={() => regenerate()}>Regenerate</button>
        )}
        <button type="button" onClick={startOver}>New chat</button>
      </form>
    </>
  );
}

createRoot(document.getElementById("app")).render(<Chat />);
