import { useEffect, useEffectEvent, useMemo, useState, type FormEvent } from "react";
import { useInterrupts, useMessages, useSubagents, useThread, useToolCalls } from "runwire/react";

import { IconButton } from "../parts/Icon";
import { chatRows } from "./rows";
import { RowView } from "./RowView";
import { useRunPlace } from "./useRunPlace";
import { useScroll } from "./useScroll";

export function Chat({ runId }: { runId?: string }) {
  const { runs, status, loading, hasOlder, loadOlder, connection, error } = useThread();
  const messages = useMessages(undefined, { live: false });
  const subagents = useSubagents();
  const questions = useInterrupts();
  const rows = useMemo(() => chatRows(messages, runs, subagents, questions), [messages, runs, subagents, questions]);
  const { scroller, drawn, isAtFirst, isAway, toEnd } = useScroll(
    rows,
    hasOlder && !error ? loadOlder : undefined, // after a failure, only the user asks again
    useRunPlace(runId),
  );

  // A row that the user has written in stays mounted when it is far from the view, and so keeps what it holds.
  const [written, setWritten] = useState(new Set<string>());
  const onInput = ({ target }: FormEvent) => {
    const key = (target as Element).closest<HTMLElement>(".row")!.dataset.key!;
    if (!written.has(key)) setWritten(new Set(written).add(key));
  };
  const near = new Set(drawn);
  const mounted = written.size ? rows.filter((row) => near.has(row) || written.has(row.key)) : drawn;

  const isSending = status === "starting";
  const onSending = useEffectEvent(toEnd);
  useEffect(() => void (isSending && onSending()), [isSending]);

  return (
    <div className="chat">
      <div ref={scroller} className="scroller" role="region" aria-label="Conversation" tabIndex={0}>
        <div className="column rows" onInput={onInput}>
          {(hasOlder || !isAtFirst) && (
            <button type="button" className="older quiet" onClick={loadOlder}>
              Show what came before
            </button>
          )}
          {!loading && !rows.length && connection === "live" && (
            <p className="empty">There is no such thread yet. A message starts it.</p>
          )}
          {mounted.map((row) => (
            <RowView key={row.key} row={row} hidden={!near.has(row)} />
          ))}
        </div>
      </div>
      {isAway && <IconButton icon="down" label="Go to the end" className="to-end" onClick={toEnd} />}
      <WatchCalls />
    </div>
  );
}

/** Asks for calls from the start. Otherwise the first that is drawn would load the view again. */
export function WatchCalls({ namespace }: { namespace?: string[] }) {
  useToolCalls(namespace);
  return null;
}
