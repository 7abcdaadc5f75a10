// The servers, the workers that runs have now, and the machines that have done the work lately.

import { get, link, watch } from "./api.js";
import { h, refill } from "./dom.js";
import * as format from "./format.js";
import { badge, empty, table } from "./widgets.js";

const runLinks = (runs, tab) => runs.map((run) => h("a.spaced", { href: link(["runs", run, tab]) }, `#${run}`));

function section(title, headings, rows, lack) {
  return [h("h2", title), h("section.card", rows.length ? table(headings, rows) : empty(...lack))];
}

const render = ({ servers, workers, machines, waits }) => [
  waits.map(({ run, message }) => h(".notice.waiting", h("span", message), runLinks([run], "graph"))),
  section("Workers at work", ["Worker", "Runs"],
    workers.map(({ name, runs }) => [h("b", format.machine(name)), runLinks(runs, "timeline")]),
    ["No worker is at work", "A worker is listed here while a run has it."]),
  section("Machines of recent runs", ["Machine", "Latest run", ">Attempts"],
    machines.map((one) => [h("b", format.machine(one.machine)), runLinks([one.latest_run], "timeline"), format.number(one.attempts)]),
    ["Nothing has run yet"]),
  section("Servers", ["Server", "State", "Site", "Addresses", "Runs"],
    servers.map((one) => [
      h("b", one.name), one.is_alive ? badge("done", "up") : badge("failed", "silent"), one.site,
      h("code", one.addresses.join(", ")), runLinks(one.runs, "graph"),
    ]),
    ["No server has announced itself"]),
];

export async function workersPage({ signal }) {
  const view = h(".stack");
  await watch(signal, async () => {
    const [own, servers] = await Promise.all([get("workers", {}, signal), get("servers", {}, signal)]);
    const fleet = { ...own, servers };
    refill(view, fleet, () => render(fleet));
    return true;
  }, 3000);
  return { title: "Workers", content: [h(".title", h("h1", "Workers")), view] };
}
