import { useEffect, useRef, useState } from "react";

import { visible } from "../parts/exact";
import { moment } from "../parts/format";
import { Icon } from "../parts/Icon";
import { Node, statusWord } from "../parts/Status";
import { linkTo } from "../shell/route";
import { useAnswer, type Query, type ReportClient } from "./client";
import { amount, FIGURES, shown, time } from "./figures";
import type { FigureName, ReportedRun, ReportedRuns } from "./types";

const HEADINGS = ["Thread", "Began", "Ending", "First token", "Tokens/s", "In", "Out", "Cost", "Notes"];

interface Props {
  client: ReportClient;
  query: Query;
  name: FigureName;
  back: string;
}

export function Runs({ client, query, name, back }: Props) {
  const { agent, backend, error, period } = query;
  const [since, until] = period?.split("-") ?? [query.since, query.until];
  const [earlier, setEarlier] = useState<ReportedRuns>({ runs: [], cursor: null });
  const asked = { agent, backend, since, until, error, figure: name, cursor: earlier.cursor ?? undefined };
  const { answer, error: fault } = useAnswer<ReportedRuns>(client, "report/runs", asked);
  const runs = [...earlier.runs, ...(answer?.runs ?? [])];
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => heading.current!.focus(), []);

  return (
    <section className="runs" aria-label="Runs">
      <a className="chip" href={back}>
        <Icon name="previous" />
        All figures
      </a>
      <h2 ref={heading} tabIndex={-1}>
        {FIGURES[name].title}
        {backend !== undefined && ` on ${shown(backend)}`}
      </h2>
      <p className="faint">{[FIGURES[name].runs, error, period && spanOf(since, until)].filter(Boolean).join(" · ")}</p>
      {runs.length > 0 && (
        <div className="card" role="region" aria-label="The list" tabIndex={0}>
          <table>
            <thead>
              <tr>
                {HEADINGS.map((each) => (
                  <th key={each} className="label">
                    {each}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {runs.map((run, n) => (
                <Row key={n} run={run} />
              ))}
            </tbody>
          </table>
        </div>
      )}
      {fault ? (
        <p className="card fault" role="alert">
          {fault.message}
        </p>
      ) : answer && !runs.length ? (
        <p className="empty">There is no such run.</p>
      ) : (
        (!answer || answer.cursor) && (
          <button type="button" aria-disabled={!answer} onClick={() => answer && setEarlier({ ...answer, runs })}>
            {answer ? "Show more" : "Loading…"}
          </button>
        )
      )}
    </section>
  );
}

function Row({ run }: { run: ReportedRun }) {
  const counts = {
    retries: run.retries,
    "tool failures": run.toolFailures,
    "good feedback": run.goodFeedback,
    "bad feedback": run.badFeedback,
  };
  const notes = Object.entries(counts).flatMap(([what, count]) => (count ? [`${what}: ${count}`] : []));
  return (
    <tr>
      <td>
        <a className="clipped" href={linkTo(run.threadId, run.runId ?? undefined)}>
          {visible(run.threadId)}
        </a>
      </td>
      <td>{moment(run.startedAt)}</td>
      <td>
        <span className="check">
          <Node status={run.status} />
          {run.error ?? statusWord(run.status)}
        </span>
      </td>
      <td>{run.firstToken === null ? "–" : time(run.firstToken)}</td>
      {[run.tokensPerSecond, run.inputTokens, run.outputTokens, run.cost].map((value, n) => (
        <td key={HEADINGS[n + 4]}>{value === null ? "–" : amount(value)}</td>
      ))}
      <td className="faint">{[...(run.fellBack ? ["fell back"] : []), ...notes].join(", ")}</td>
    </tr>
  );
}

const spanOf = (...ends: (string | undefined)[]) =>
  ends.map((each) => (Number(each) < 8e15 ? moment(Number(each)) : each)).join(" to ");
