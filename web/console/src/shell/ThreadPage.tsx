import { useEffect, useMemo, useState, type ReactNode } from "react";
import type { HttpAdapter, Run } from "runwire";
import { ThreadProvider, useThread } from "runwire/react";

import { ActionsContext, type Actions } from "../chat/actions";
import { Chat } from "../chat/Chat";
import { Composer } from "../chat/Composer";
import { Inspector, type Tab } from "../inspector/Inspector";
import { Scrubber, usePlaying } from "../inspector/Scrubber";
import { IconButton } from "../parts/Icon";
import { Node } from "../parts/Status";
import { Heading } from "./Heading";

interface Props {
  adapter: HttpAdapter;
  /** The run to begin at, in place of the end. */
  runId?: string;
  menu: ReactNode;
  tab?: Tab;
  onTab(tab?: Tab): void;
  /** The list of threads may be out of date. */
  onChange(): void;
  onErase(): void;
}

const ANNOUNCED: Record<string, string> = {
  running: "The agent is working.",
  complete: "The answer is complete.",
  interrupted: "The agent is waiting for an answer.",
  cancelled: "The run was stopped.",
  failed: "The run failed.",
};

export function ThreadPage({ adapter, runId, menu, tab, onTab, onChange, onErase }: Props) {
  const thread = useThread();
  const { id, status, title, connection, readOnly, send, retry, edit, answer, feedback, showVariant } = thread;
  const [replayed, setReplayed] = useState<Run>();
  const { playing, error: replayError } = usePlaying(adapter, replayed);
  const [opened, setOpened] = useState<string[]>([]);
  const [ownError, setOwnError] = useState<Error>();
  const [dismissed, setDismissed] = useState<Error>();
  useEffect(onChange, [onChange, status, title, connection]);
  useEffect(() => {
    if (!replayed) return;
    const leave = ({ key, isComposing }: KeyboardEvent) =>
      key === "Escape" && !isComposing && !document.querySelector("dialog[open]") && setReplayed(undefined);
    addEventListener("keydown", leave);
    return () => removeEventListener("keydown", leave);
  }, [replayed]);

  const actions = useMemo((): Actions => {
    const openAgent = (namespace: string[]) => {
      onTab("Agents");
      setOpened([namespace.join("/")]);
    };
    const payload = (hash: string) => adapter.payload(id, hash);
    const changes = { send, retry, edit, answer, feedback, readOnly };
    return { ...changes, showVariant, payload, openAgent, replay: setReplayed, isReplay: false };
  }, [adapter, id, send, retry, edit, answer, feedback, showVariant, readOnly, onTab]);
  const inReplay = useMemo(() => ({ ...actions, readOnly: true, isReplay: true }), [actions]);

  /** A replay is drawn by the same parts as the present, from another adapter. */
  const shown = (part: ReactNode) =>
    playing ? (
      <ThreadProvider key={replayed?.id} adapter={playing.replay} threadId={id}>
        <ActionsContext value={inReplay}>{part}</ActionsContext>
      </ThreadProvider>
    ) : (
      part
    );
  const error = [connection !== "reconnecting" && thread.error, replayError, ownError].find(
    (each) => each && each !== dismissed,
  );

  return (
    <ActionsContext value={actions}>
      <main className="page">
        <header>
          {menu}
          <Heading adapter={adapter} onErase={onErase} onError={setOwnError} />
          <span className="badges" role="status">
            {connection === "reconnecting" && (
              <span className="badge">
                <Node status="running" />
                Reconnecting
              </span>
            )}
            {replayed && !replayError && <span className="badge">{playing ? "Replay" : "Loading the replay"}</span>}
            <span className="unseen">{ANNOUNCED[status]}</span>
          </span>
          <IconButton
            icon="panel"
            id="inspect"
            label="Inspector"
            aria-expanded={!!tab}
            onClick={() => onTab(tab ? undefined : "Agents")}
          />
        </header>
        <div className="chats">
          <Chat runId={runId} />
          {playing && shown(<Chat />)}
        </div>
        <footer className="column">
          {error && (
            <div className="notice" role="alert">
              <p>{error.message}</p>
              {connection === "failed" ? (
                <button type="button" onClick={thread.reconnect}>
                  Try again
                </button>
              ) : (
                <IconButton icon="close" label="Dismiss" onClick={() => setDismissed(error)} />
              )}
            </div>
          )}
          {playing ? (
            <Scrubber playing={playing} onClose={() => setReplayed(undefined)} />
          ) : readOnly ? (
            <p className="read-only faint">This thread is read-only. Only its owner can change it.</p>
          ) : (
            <Composer draftKey={id} running={thread.running} onSend={send} onStop={thread.stop}>
              <span className="faint clipped">{thread.runs.at(-1)?.agent}</span>
            </Composer>
          )}
        </footer>
      </main>
      {tab && shown(<Inspector tab={tab} onTab={onTab} opened={opened} onOpened={setOpened} playing={playing} />)}
    </ActionsContext>
  );
}
