import { useMemo, useState, type ReactNode } from "react";
import { RunwireError } from "runwire";

import { IconButton } from "../parts/Icon";
import { linkToReport } from "../shell/route";
import "../styles/report.css";
import { ReportClient, useAnswer, type Query } from "./client";
import { CourseChart } from "./CourseChart";
import { FigureCard } from "./FigureCard";
import { figureNamed, NAMES, shown } from "./figures";
import { Runs } from "./Runs";
import type { AgentReport, Comparison, Report as Answer } from "./types";

const SPANS = { "": "All time", "1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days" };
const VERDICTS: Record<Comparison["verdict"], string> = {
  worse: "Worse",
  better: "Better",
  mixed: "Mixed",
  noDifference: "No difference",
  tooFew: "Too early",
};

/** All that is chosen is in the address, so any view of it can be linked to. */
export default function Report({ token, query, menu }: { token?: string; query: Query; menu: ReactNode }) {
  const client = useMemo(() => new ReportClient({ url: ".", token }), [token]);
  const [version, setVersion] = useState(0);
  const { since, until, chart } = query;
  const { answer, error } = useAnswer<Answer>(client, "report", { since, until }, version);
  const agents = answer?.agents ?? [];
  const agent = query.agent === undefined ? agents[0] : agents.find((each) => each.agent === query.agent);
  const chosen = { agent: query.agent ?? agent?.agent, since, until, chart };
  const choose = (change: Query) => location.assign(linkToReport({ ...chosen, ...change }));
  const listed = figureNamed(query.runs);
  const span = until === undefined && Object.hasOwn(SPANS, since ?? "") ? (since ?? "") : "given";

  let content;
  if (error instanceof RunwireError && error.status === 403)
    content = <Nothing title="The report is for operators">{error.message}</Nothing>;
  else if (listed)
    content = (
      <Runs key={JSON.stringify([query, version])} {...{ client, query }} name={listed} back={linkToReport(chosen)} />
    );
  else if (error)
    content = (
      <p className="card fault" role="alert">
        {error.message}
      </p>
    );
  else if (!answer)
    content = (
      <p className="empty" role="status">
        Adding up…
      </p>
    );
  else if (!agent)
    content = (
      <Nothing title={span ? "No runs in this time" : "No runs yet"}>
        Once a run has ended, you will see here how each backend does, and whether they differ.
      </Nothing>
    );
  else content = <Overview {...{ client, agent, chosen, version }} onChart={(name) => choose({ chart: name })} />;

  return (
    <main className="page report">
      <header>
        {menu}
        <div className="heading">
          <h1>Report</h1>
        </div>
        {chosen.agent !== undefined && (
          <select aria-label="Agent" value={chosen.agent} onChange={({ target }) => choose({ agent: target.value })}>
            {[...new Set([...agents.map((each) => each.agent), chosen.agent])].map((name) => (
              <option key={name} value={name}>
                {shown(name)}
              </option>
            ))}
          </select>
        )}
        <select
          id="span"
          aria-label="Time"
          value={span}
          onChange={({ target }) => choose({ since: target.value || undefined, until: undefined })}
        >
          {Object.entries(SPANS).map(([value, label]) => (
            <option key={value} value={value}>
              {label}
            </option>
          ))}
          {span === "given" && <option value="given">As in the address</option>}
        </select>
        <IconButton icon="retry" label="Refresh" onClick={() => setVersion(version + 1)} />
      </header>
      <div key={listed} className="sheet">
        <div>{content}</div>
      </div>
    </main>
  );
}

interface Props {
  client: ReportClient;
  agent: AgentReport;
  chosen: Query;
  version: number;
  onChart(name: string): void;
}

function Overview({ client, agent, chosen, version, onChart }: Props) {
  const backends = agent.backends.map(({ backend }) => backend);
  return (
    <>
      <section className="verdicts" aria-label="Verdict">
        {agent.comparisons.map(({ backend, baseline, verdict, summary }) => (
          <p key={JSON.stringify([backend, baseline])} data-verdict={verdict}>
            <span className="badge">{VERDICTS[verdict]}</span>
            <span>{summary}</span>
          </p>
        ))}
        {backends.length === 1 && (
          <p data-verdict="tooFew">
            <span className="badge">One backend</span>
            <span>Only {shown(backends[0]!)} has had runs, so there is nothing to compare it with.</span>
          </p>
        )}
      </section>
      <CourseChart {...{ client, chosen, backends, version, onChart }} />
      <div className="cards">
        {NAMES.map((name) => (
          <FigureCard key={name} {...{ name, agent, chosen }} />
        ))}
      </div>
      <p className="faint">
        A dot is the figure, and its bar the 95% interval. A verdict asks for more than that, since there are many
        figures to differ in by chance. Choose any figure to see its runs.
      </p>
    </>
  );
}

function Nothing({ title, children }: { title: string; children: ReactNode }) {
  return (
    <div className="nothing">
      <svg className="wire" viewBox="0 0 320 84" aria-hidden>
        <path d="M40 16h150M40 10v12M190 10v12M110 42h170M110 36v12M280 36v12M84 68h90M84 62v12M174 62v12" />
        <circle cx={115} cy={16} r={4.5} />
        <circle cx={195} cy={42} r={4.5} />
        <circle cx={129} cy={68} r={4.5} />
      </svg>
      <h2>{title}</h2>
      <p className="faint">{children}</p>
    </div>
  );
}
