// The list of runs, newest first.

import { get, link, watch } from "./api.js";
import { h, refill } from "./dom.js";
import * as format from "./format.js";
import { badge, empty, meter, phrase, table, when } from "./widgets.js";

const row = (run) => [
  h("a", { href: link(["runs", run.run, "graph"]) }, run.workflow, " ", h("span.dim", `#${run.run}`)),
  [badge(run.status), run.imported && [" ", badge("skipped", "imported")],
    run.sample && [" ", badge("skipped", "sample")]],
  h(".progress", meter(run), h("span.dim", phrase(run) || "nothing yet")),
  h("span.dim.wraps", run.file), when(run.started), run.status !== "waiting" && format.seconds(run.seconds),
];

export async function runsPage({ user, query, signal }) {
  const view = h(".stack");
  const hint = user.may.includes("read")
    ? ["Start one with ", h("code", "levada run"), " or ", h("code", "levada submit"), "."]
    : "You see the runs in which you have a task.";
  await watch(signal, async () => {
    const { runs, next } = await get("runs", { before: query.before, limit: 50 }, signal);
    refill(view, runs, () => [
      h("section.card", runs.length
        ? table(["Run", "Status", "Activations", "File", "Started", ">Time"], runs.map(row))
        : empty("No runs", hint)),
      h(".pager", query.before && h("a.button", { href: link(["runs"]) }, "Newest"),
        next != null && h("a.button", { href: link(["runs"], { before: next }) }, "Older")),
    ]);
    return true;
  }, 2000);
  return { title: "Runs", content: [h(".title", h("h1", "Runs")), view] };
}
