// What every page of a run has: its heading and tabs, kept up to date.

import { get, link, send, watch } from "./api.js";
import { h, refill, toast } from "./dom.js";
import * as format from "./format.js";
import { badge, isOpen, when } from "./widgets.js";

const total = (run, state) => run.steps.reduce((sum, step) => sum + (step[state] ?? 0), 0);

function duration(run) {
  if (run.status === "waiting") return null;
  const parts = [`${isOpen(run) ? "running for" : "took"} ${format.seconds(run.seconds)}`];
  if (run.status === "running" && run.seconds_left != null) {
    parts.push(`${run.time_left_is_least ? "at least" : "about"} ${format.seconds(run.seconds_left)} left`);
  } else if (run.predicted_seconds != null) parts.push(`${format.seconds(run.predicted_seconds)} predicted`);
  return parts.map((part) => h("span", part));
}

function cancelButton(id) {
  const cancel = () => send("POST", `runs/${id}/cancel`).catch((error) => toast(error.message, "failed"));
  return h("button.button", { onclick: () => confirm(`Cancel run ${id}?`) && cancel() }, "Cancel the run");
}

function heading(run) {
  return [
    h("h1", h("a.dim", { href: link(["runs"]) }, "Runs"), h("span.dim", "/"), h("span", run.workflow),
      h("span.dim", `#${run.run}`), badge(run.status)),
    h("p.byline", run.started && h("span", "started ", when(run.started)), duration(run),
      run.imported && h("span", "imported from a trace"), run.sample && h("span", "only a sample of the inputs"),
      run.server && h("span", `on ${run.server}`)),
  ];
}

function tabs(run, current) {
  const failures = total(run, "failed");
  const tab = (name, label, extra) =>
    h("a", { href: link(["runs", run.run, name]), "aria-current": name === current && "page" }, label, extra);
  return [
    tab("graph", "Graph"), tab("timeline", "Timeline"), tab("documents", "Documents"), tab("activations", "Activations"),
    tab("failures", "Failures", failures > 0 && badge("failed", format.short(failures))),
  ];
}

/**
 * Makes a page from `body`, which gets the run as it is now, and `onChange`, through which it can
 * ask to be given the run anew whenever that has moved on.
 */
export const runPage = (tab, body) => async (visit) => {
  const [top, strip, listeners] = [h(".title.grow"), h("nav.tabs"), []];
  const cancel = cancelButton(Number(visit.parts[1]));
  let run;
  const standing = (run) => JSON.stringify([run.status, run.steps, run.waits, run.running, run.open_tasks]);
  await watch(visit.signal, async () => {
    const before = run;
    run = await get(`runs/${encodeURIComponent(visit.parts[1])}/overview`, {}, visit.signal);
    refill(top, run, () => heading(run));
    cancel.hidden = !(isOpen(run) && run.is_submitted && visit.user.may.includes("start"));
    refill(strip, total(run, "failed"), () => tabs(run, tab));
    if (before && standing(before) !== standing(run)) await Promise.all(listeners.map((listener) => listener(run)));
    return isOpen(run);
  });
  const ask = (what, query) => get(`runs/${run.run}/${what}`, query, visit.signal);
  const content = await body({ ...visit, run, ask, onChange: (listener) => listeners.push(listener) });
  return { title: `${run.workflow} #${run.run}`, content: [h(".top", top, cancel), strip, content] };
};
