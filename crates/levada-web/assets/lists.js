// A stream's documents, a step's activations, and the failures.

import { link } from "./api.js";
import { fill, h, refill } from "./dom.js";
import * as format from "./format.js";
import { thumbnail } from "./preview.js";
import { runPage } from "./run.js";
import {
  activationLink, badge, chips, documentLink, empty, keyed, latest, pager, searchBox, shares, sideList, table,
} from "./widgets.js";

/** A list that is searched and paged in place, and whose address always says how. */
async function searchable(visit, { what, noun, limit, fixed, placeholder, render }) {
  const query = { ...visit.query, ...fixed };
  const to = (changes) => link(["runs", visit.run.run, what], { ...query, offset: null, ...changes });
  const [results, pages] = [h("section.card"), h("div")];
  const show = (listing) => {
    const offset = Number(query.offset ?? 0);
    refill(pages, [listing.total, query], () => pager({ total: listing.total, offset, limit }, noun, (offset) => to({ offset })));
    refill(results, [listing.items, query], () => listing.items.length
      ? render(listing.items)
      : empty(query.q ? `No ${noun} matches` : `No ${noun}s`, query.q && "Every term of a search must be met."));
  };
  const complain = (error) => refill(results, error.message, () => empty("No answer", error.message));
  const refresh = latest(() => visit.ask(what, { ...query, limit }), show, complain);
  const search = searchBox(query.q, placeholder, (text) => {
    Object.assign(query, { q: text || null, offset: null });
    history.replaceState(null, "", to());
    refresh();
  });
  await refresh();
  visit.onChange(refresh);
  return { search, pages, results, to };
}

export const documentsPage = runPage("documents", async (visit) => {
  const { run } = visit;
  const stream = visit.query.stream ?? run.streams[0];
  if (stream == null) return h("section.card", empty("This run has no streams"));
  const name = (document) => h("a.named", { href: documentLink(run.run, document) }, thumbnail(run.run, document), keyed(document));
  const rows = (documents) => table(["Key", "Meta", "Type", ">Size"], documents.map((document) =>
    [name(document), chips(document.meta), h("span.dim", document.directory ? "directory" : document.extension), format.size(document.size)]));
  const gallery = (documents) => h(".gallery", documents.map((document) =>
    h("a", { href: documentLink(run.run, document) }, thumbnail(run.run, document),
      h(".caption", keyed(document), h("span.dim", format.size(document.size))), chips(document.meta))));
  const { search, pages, results } = await searchable(visit, {
    what: "documents", noun: "document", limit: 60, fixed: { stream },
    placeholder: "Search keys and meta: slide0  site=a  depth>3",
    render: (documents) => (documents.every((it) => it.may_be_picture && it.extension !== ".npy") ? gallery : rows)(documents),
  });
  const streams = run.streams.map((label) =>
    ({ label, href: link(["runs", run.run, "documents"], { stream: label }), isCurrent: label === stream }));
  return h(".with-side", sideList(streams), h(".stack", h(".toolbar", search, pages), results));
});

export const activationsPage = runPage("activations", async (visit) => {
  const { run } = visit;
  const step = visit.query.step ?? run.steps[0]?.name;
  if (step == null) return h("section.card", empty("This run has no steps"));
  const row = (one) => [
    h("a", { href: activationLink(run.run, one) }, keyed(one)), badge(one.state),
    h(".made", one.failure
      ? h("span.bad.clipped", one.failure.trimEnd().split("\n").at(-1))
      : one.outputs.slice(0, 4).map((made) => h("a", { href: documentLink(run.run, made), title: made.stream }, thumbnail(run.run, made))),
      one.output_count > 4 && h("span.dim", `of ${format.number(one.output_count)}`)),
    h("span.dim", one.attempt && format.machine(one.attempt.machine)),
    one.attempt && format.seconds(one.attempt.seconds), one.attempt?.peak_memory ? format.size(one.attempt.peak_memory) : null,
  ];
  const { search, pages, results, to } = await searchable(visit, {
    what: "activations", noun: "activation", limit: 50, fixed: { step }, placeholder: "Search keys",
    render: (items) => table(["Key", "State", "Made", "Machine", ">Time", ">Memory"], items.map(row)),
  });
  const states = h("select", { "aria-label": "State", onchange: () => (location.hash = to({ state: states.value || null })) },
    ["", "executed", "reused", "rebuilt", "skipped", "failed", "blocked"].map((state) =>
      h("option", { value: state, selected: state === visit.query.state }, state || "any state")));
  const steps = run.steps.map((one) => ({
    label: one.name, note: format.short(shares(one).reduce((sum, { number }) => sum + number, 0)),
    href: link(["runs", run.run, "activations"], { step: one.name }), isCurrent: one.name === step,
  }));
  return h(".with-side", sideList(steps), h(".stack", h(".toolbar", search, states, pages), results));
});

const FAILURES = 20;

export const logOf = (log) => log?.text && h("pre.log", log.is_cut && h("span.dim", "… (only the end is shown)\n"), log.text);

export const failuresPage = runPage("failures", async ({ run, ask, query, onChange }) => {
  const view = h("div");
  const card = (one) => h("section.card.failure",
    h(".heading", h("a", { href: activationLink(run.run, one) }, h("b", one.step), " ", keyed(one)),
      h("span.dim", one.attempt && `after ${format.seconds(one.attempt.seconds)} on ${format.machine(one.attempt.machine)}`)),
    h("pre.message", one.failure), logOf(one.log));
  const show = async (run) => {
    const failing = run.steps.filter((step) => step.failed > 0 || run.problems.some((it) => it.step === step.name));
    const step = query.step ?? failing[0]?.name;
    const offset = Number(query.offset ?? 0);
    const listing = step != null && (await ask("activations", { step, state: "failed", logs: true, offset, limit: FAILURES }));
    const to = (step, offset) => link(["runs", run.run, "failures"], { step, offset });
    const error = run.error && h(".notice.failed", h("pre", run.error));
    refill(view, [listing, failing.map((it) => it.failed), run.error], () => !listing
      ? error || h("section.card", empty("Nothing has failed"))
      : h(".with-side",
        sideList(failing.map(({ name, failed }) => ({ label: name, note: format.short(failed), href: to(name), isCurrent: name === step }))),
        h(".stack", error,
          run.problems.filter((it) => it.step === step).map((it) => h(".notice.failed", h("pre", it.message))),
          listing.items.map(card), pager({ total: listing.total, offset, limit: FAILURES }, "failure", (at) => to(step, at)))));
  };
  await show(run);
  onChange(show);
  return view;
});
