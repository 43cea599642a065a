import { useState, type KeyboardEvent } from "react";

import { linkToReport } from "../shell/route";
import { useAnswer, type Query, type ReportClient } from "./client";
import { ceiling, counted, extent, figureNamed, FIGURES, interval, NAMES, shown } from "./figures";
import type { Course, FigureName, Point } from "./types";

const DAY = 86_400_000;
const DATE = { month: "short", day: "numeric" } as const;
const CLOCK = { hour: "numeric", minute: "2-digit" } as const;
const WEEKDAY = { weekday: "short", hour: "numeric" } as const;

interface Props {
  client: ReportClient;
  chosen: Query;
  /** In the order of their colours. */
  backends: string[];
  version: number;
  onChart(name: string): void;
}

export function CourseChart({ client, chosen, backends, version, onChart }: Props) {
  const { chart, ...scope } = chosen;
  const name = figureNamed(chart) ?? "failures";
  const { answer, error } = useAnswer<Course>(client, "report/course", { ...scope, figure: name }, version);
  const hasValues = answer?.lines.some(({ points }) => points.some(({ value }) => value !== null));
  return (
    <section className="card course" aria-label="Over time">
      <header>
        <select aria-label="Figure over time" value={name} onChange={({ target }) => onChart(target.value)}>
          {NAMES.map((each) => (
            <option key={each} value={each}>
              {FIGURES[each].title}
            </option>
          ))}
        </select>
        {backends.map((backend, n) => (
          <span key={backend} className="clipped named" data-colour={n % 6}>
            {shown(backend)}
          </span>
        ))}
      </header>
      {answer && hasValues ? (
        <Plot course={answer} {...{ name, backends, chosen }} />
      ) : (
        <p className={error ? "empty fault" : "empty"}>{error?.message ?? (answer && "No run has this figure.")}</p>
      )}
    </section>
  );
}

function Plot({
  course,
  name,
  backends,
  chosen,
}: { course: Course; name: FigureName } & Pick<Props, "backends" | "chosen">) {
  const [reading, setReading] = useState<string>();
  const { step } = course;
  const { write, of = "runs" } = FIGURES[name];
  const all = course.lines.flatMap(({ points }) => points);
  const times = all.map(({ time }) => time);
  const [first, periods] = [Math.min(...times), (Math.max(...times) - Math.min(...times)) / step + 1];
  const end = ceiling(name, all, 3); // so that one thin period does not flatten the rest
  const x = (time: number) => (100 * ((time - first) / step + 0.5)) / periods;
  const place = (point: Point, side: "at" | "from" | "to") => `${x(point.time)},${100 - extent(point, end)[side]}`;
  const days = (periods * step) / DAY;
  const tick = new Intl.DateTimeFormat(undefined, days > 4 ? DATE : days > 1 ? WEEKDAY : CLOCK);
  const period = new Intl.DateTimeFormat(undefined, { ...DATE, ...CLOCK });
  const ticks = Array.from({ length: periods }, (_, n) => first + n * step).filter(
    (_, n) => n % Math.ceil(periods / 4) === Math.floor(periods / 8),
  );
  const lines = course.lines
    .filter(({ backend }) => backends.includes(backend))
    .map(({ backend, points }) => ({
      backend,
      colour: backends.indexOf(backend) % 6,
      points: points.filter(({ value }) => value !== null),
    }));
  // The first and the last period may reach beyond the report's time, and their runs do not.
  const within = ({ time }: Point) =>
    `${Math.max(time, course.since ?? 0)}-${Math.min(time + step, course.until ?? Infinity)}`;
  const describe = (backend: string, point: Point) =>
    `${shown(backend)}, ${period.formatRange(point.time, point.time + step)}: ${write(point.value!)}` +
    (name === "runs" ? "" : ` (${interval(name, point)}) of ${counted(point.count, of)}`);

  return (
    <>
      <div className="plot figures">
        {[1, 0.5, 0].map((share) => (
          <span key={share} className="level" style={{ bottom: `${100 * share}%` }} aria-hidden>
            <span>{write(share * end)}</span>
          </span>
        ))}
        <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden>
          {lines.map(({ backend, colour, points }) =>
            stretches(points, step).map((some) => (
              <g key={`${backend} ${some[0]!.time}`} data-colour={colour}>
                <polygon
                  className={some.length === 1 ? "alone" : undefined}
                  points={[...some.map((p) => place(p, "to")), ...some.map((p) => place(p, "from")).toReversed()].join(
                    " ",
                  )}
                />
                <polyline points={some.map((point) => place(point, "at")).join(" ")} />
              </g>
            )),
          )}
        </svg>
        {lines.map(({ backend, colour, points }) => (
          <div key={backend} role="group" aria-label={shown(backend)} data-colour={colour} onKeyDown={moveFocus}>
            {points.map((point, n) => (
              <a
                key={point.time}
                className="point"
                style={{ left: `${x(point.time)}%`, bottom: `${extent(point, end).at}%` }}
                href={linkToReport({ ...chosen, backend, runs: name, period: within(point) })}
                aria-label={describe(backend, point)}
                tabIndex={n ? -1 : 0}
                onFocus={() => setReading(describe(backend, point))}
                onPointerEnter={() => setReading(describe(backend, point))}
              />
            ))}
          </div>
        ))}
        {ticks.map((time) => (
          <span key={time} className="tick" style={{ left: `${x(time)}%` }} aria-hidden>
            {tick.format(time)}
          </span>
        ))}
      </div>
      <p className="faint readout" aria-hidden>
        {reading ?? "Point at a dot for its figure, or choose it for its runs."}
      </p>
    </>
  );
}

/** A line is broken where a period has no value. */
function stretches(points: Point[], step: number): Point[][] {
  const found: Point[][] = [];
  for (const [n, point] of points.entries())
    if (points[n - 1]?.time === point.time - step) found.at(-1)!.push(point);
    else found.push([point]);
  return found;
}

function moveFocus({ key, target }: KeyboardEvent) {
  const { previousElementSibling, nextElementSibling } = target as Element;
  const next = key === "ArrowLeft" ? previousElementSibling : key === "ArrowRight" ? nextElementSibling : null;
  (next as HTMLElement | null)?.focus();
}
