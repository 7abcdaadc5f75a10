// One document or activation, between what it came from and what came of it.

import { link, watch } from "./api.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { logOf } from "./lists.js";
import { download, inRun, previewOf, thumbnail } from "./preview.js";
import { runPage } from "./run.js";
import { activationLink, badge, chips, documentLink, empty, facts, keyed, when } from "./widgets.js";

const tile = (run, document) =>
  h("a.tile", { href: documentLink(run.run, document) }, thumbnail(run.run, document),
    h("span.words", h("b", document.stream), h("span", keyed(document))));

const column = (title, ...content) => h("aside.stack", { "aria-label": title }, h("h2", title), content);

function more(shown, total, href) {
  return total > shown && h("a.more", { href }, `and ${format.number(total - shown)} more`);
}

function inputs(run, activation) {
  const group = ({ name, keyword, count, documents }) => h("section.card.group",
    h(".heading", h("span", name), h("span.dim", keyword)),
    documents.map((document) => tile(run, document)),
    count === 0 && h("p.note", "nothing"),
    more(documents.length, count, link(["runs", run.run, "documents"], { stream: documents[0]?.stream })));
  return activation.inputs.length ? activation.inputs.map(group) : h("p.dim", "It took no documents.");
}

function uses(run, { step, count, activations }) {
  const outcome = (one) => one.outputs.length
    ? [one.outputs.map((made) => tile(run, made)), more(one.outputs.length, one.output_count, activationLink(run.run, one))]
    : h("a.tile", { href: activationLink(run.run, one) }, h("span.words", h("span", keyed(one))), badge(one.state));
  return h("section.card.group", h(".heading", h("span", step), h("span.dim", count > 1 && format.count(count, "activation"))),
    activations.map(outcome), more(activations.length, count, link(["runs", run.run, "activations"], { step })));
}

const attemptFacts = (run, { attempt }) => attempt && {
  Started: when(attempt.started),
  Took: format.seconds(attempt.seconds),
  Machine: format.machine(attempt.machine),
  "Peak memory": attempt.peak_memory > 0 && format.size(attempt.peak_memory),
  "Executed by": attempt.run !== run.run && h("a", { href: link(["runs", attempt.run, "graph"]) }, `run ${attempt.run}`),
};

export const documentPage = runPage("documents", async ({ run, ask, query, onChange }) => {
  const { document, source, alias_of, made_by, ...rest } = await ask("lineage", query);
  const place = inRun(run.run, document);
  const [preview, forward] = [h("div"), h(".stack")];
  previewOf(place).then((made) => fill(preview, made));
  const showUses = ({ used_by, aliases }) => fill(forward,
    used_by.map((users) => uses(run, users)),
    aliases.length > 0 && h("section.card.group", h(".heading", "handed on as"), aliases.map((alias) => tile(run, alias))),
    used_by.length + aliases.length === 0 && h("p.dim", "No step has used it."));
  showUses(rest);
  onChange(async () => showUses(await ask("lineage", query)));
  const streamLink = link(["runs", run.run, "documents"], { stream: document.stream });
  return h(".lineage",
    column("Made from", made_by && inputs(run, made_by), alias_of && h("section.card.group", tile(run, alias_of)),
      source && h("p.dim.wraps", source)),
    h("section.card",
      h(".heading", h("h3", h("a", { href: streamLink }, document.stream), " ", keyed(document)),
        !document.directory && !run.imported && h("a.button", { href: download(place) }, "Download")),
      preview,
      h(".padded.stack", Object.keys(document.meta).length > 0 && chips(document.meta), facts({
        Size: format.size(document.size),
        Type: document.directory ? "directory" : document.extension,
        Digest: document.digest && h("code", { title: document.digest }, document.digest.slice(0, 12)),
        "Made by": made_by && [h("a", { href: activationLink(run.run, made_by) }, made_by.step), " ", badge(made_by.state)],
        ...(made_by && attemptFacts(run, made_by)),
      }), logOf(made_by?.log))),
    column("Used by", forward));
});

export const activationPage = runPage("activations", async ({ run, ask, query, signal }) => {
  const view = h(".lineage");
  const show = (one) => {
    const stepLink = link(["runs", run.run, "activations"], { step: one.step });
    const rest = link(["runs", run.run, "documents"], { stream: one.outputs[0]?.stream, q: one.key && `"${one.key}/"` });
    fill(view,
      column("Took", one.state !== "running" && inputs(run, one)),
      h("section.card",
        h(".heading", h("h3", h("a", { href: stepLink }, one.step), " ", keyed(one)), badge(one.state)),
        one.failure && h("pre.message", one.failure),
        logOf(one.log) || empty("It printed nothing"),
        one.attempt && h(".padded", facts(attemptFacts(run, one)))),
      column("Made", one.outputs.length
        ? h("section.card.group", one.outputs.map((made) => tile(run, made)), more(one.outputs.length, one.output_count, rest))
        : h("p.dim", "No documents.")));
  };
  await watch(signal, async () => {
    const one = await ask("activation", query);
    show(one);
    return one.state === "running";
  });
  return view;
});
