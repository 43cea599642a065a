// Prints each figure of benchmarks/typescript.py as a line of JSON.
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";

import { alias, path } from "./paths.mjs";
import { EVERYTHING, sizeOf } from "./size.mjs";

const DELTAS = 20_000;
const CHAT =
  'export { SseAdapter } from "runwire"; export { ThreadProvider, useMessages, useThread } from "runwire/react";';

const show = (what, value, unit, beside, baseline, target) =>
  console.log(JSON.stringify({ what, value, unit, beside, baseline, ...target }));

const [everything, chat] = [await sizeOf(EVERYTHING), await sizeOf(CHAT)];
show("Minified and gzipped, without React", everything, "bytes", "a plain chat", chat, { at_most: 15_000 });

// Each client runs as a production app would hold it.
const { buildSync } = createRequire(path("tests/clients/"))("esbuild");
const [{ contents: input }] = buildSync({
  entryPoints: [path("benchmarks/web/fold.mjs")],
  alias,
  nodePaths: [path("tests/clients/node_modules")],
  external: ["node:*"],
  define: { "process.env.NODE_ENV": '"production"' },
  bundle: true,
  format: "esm",
  write: false,
}).outputFiles;
const time = (...which) =>
  Number(execFileSync(process.execPath, ["--input-type=module", "-", JSON.stringify(which)], { input }));

for (const eventsARead of [100, 1]) {
  const what = `Folding ${DELTAS.toLocaleString("en")} deltas, ${eventsARead} to a read`;
  const own = time("runwire", DELTAS, eventsARead);
  for (const name of ["AI SDK", "AG-UI"])
    show(what, own, "ms", name, time(name, DELTAS, eventsARead), { ratio_at_most: 0.5 });
  show(what, own, "ms", "only reading the bytes", time("no client", DELTAS, eventsARead));
  const tenfold = time("runwire", 10 * DELTAS, eventsARead);
  show(`${what}, at ten times the size`, tenfold, "ms", "the usual size", own, { ratio_at_most: 12 });
}
