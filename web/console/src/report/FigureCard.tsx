import { linkToReport } from "../shell/route";
import type { Query } from "./client";
import { amount, ceiling, counted, extent, FIGURES, interval, shown, whole } from "./figures";
import type { AgentReport, BackendReport, FigureName } from "./types";

/** One figure of each backend, on one axis. */
export function FigureCard({ name, agent, chosen }: { name: FigureName; agent: AgentReport; chosen: Query }) {
  const { title, note, write } = FIGURES[name];
  const end = ceiling(
    name,
    agent.backends.map(({ figures }) => figures[name]),
  );
  return (
    <section className="card figure" aria-label={title}>
      <h2>
        {title} <span className="faint">{note}</span>
      </h2>
      {agent.backends.map((each, n) => {
        const { backend, errors } = each;
        const figure = each.figures[name];
        const { at, from, to } = extent(figure, end);
        const runs = { ...chosen, backend, runs: name };
        return (
          <div key={backend} data-colour={n % 6}>
            {figure.value === null ? (
              <p className="reading">
                <span className="clipped named">{shown(backend)}</span>
                <span className="faint">{name === "cost" && !each.price ? "no price" : "not known"}</span>
              </p>
            ) : (
              <a className="reading" href={linkToReport(runs)}>
                <span className="clipped named">{shown(backend)}</span>
                {isWorse(agent, backend, name) && <span className="badge">worse</span>}
                <strong>{write(figure.value)}</strong>
                <span className="axis" aria-hidden>
                  <span className="range" style={{ left: `${name === "runs" ? 0 : from}%`, right: `${100 - to}%` }} />
                  <span className="dot" style={{ left: `${at}%` }} />
                </span>
                <span className="faint figures basis">
                  <span>{name === "runs" ? `in ${counted(each.threads, "threads")}` : interval(name, figure)}</span>{" "}
                  <span>{basis(name, each)}</span>
                </span>
              </a>
            )}
            {name === "failures" && (
              <p className="codes">
                {Object.entries(errors).map(([error, count]) => (
                  <a key={error} className="chip" href={linkToReport({ ...runs, error })}>
                    {error} <span className="faint">{whole(count)}</span>
                  </a>
                ))}
              </p>
            )}
          </div>
        );
      })}
    </section>
  );
}

const isWorse = ({ comparisons }: AgentReport, name: string, figure: FigureName) =>
  comparisons.some(
    ({ backend, baseline, worse, better }) =>
      (backend === name && worse.includes(figure)) || (baseline === name && better.includes(figure)),
  );

function basis(name: FigureName, { figures, runs }: BackendReport): string {
  const { count, total } = figures[name];
  const all = counted(count, FIGURES[name].of ?? "runs");
  if (name === "runs") return "";
  if (name === "cost") return `${amount(total!)} in all${count < runs ? `, ${whole(runs - count)} unknown` : ""}`;
  return total === null || name.endsWith("Tokens") ? all : `${whole(total)} of ${all}`;
}
