// A run's graph, with the counts of each step.

import { link } from "./api.js";
import { fill, h, refill, svg } from "./dom.js";
import * as format from "./format.js";
import { runPage } from "./run.js";
import { STATES, activationLink, badge, chips, keyed, meter, phrase, shares, table } from "./widgets.js";

const MARGIN = 20;
/** The least chance of each colour. */
const RISK_LEVELS = { high: 0.6, medium: 0.1, low: 0.01 };

const percent = (chance) => `${Math.min(99, Math.round(chance * 100))}%`;

function arrow({ path, tip: [x, y], heading: [dx, dy], flow, label }) {
  const corner = (side) => `${x - dx * 8 + dy * side},${y - dy * 8 + dx * side}`;
  return svg(`g.edge.${flow}`, svg("title", label), svg("path", { d: path }),
    svg("polygon", { points: `${x},${y} ${corner(4)} ${corner(-4)}` }));
}

/** The state that the eye should catch. */
function mood(step) {
  return ["failed", "running", "waiting"].find((state) => step[state] > 0) ?? (shares(step).length ? "begun" : "idle");
}

function standing(node, step) {
  const left = -node.width / 2 + 12;
  const room = node.width - 24;
  const whole = phrase(step, format.short) || (step.complete ? "nothing to do" : "not started");
  const isLong = whole.length * 5.9 > room;
  const words = isLong
    ? shares(step).map(({ state, number }, at) => svg(`tspan.${state}`, { dx: at ? 7 : 0 }, format.short(number)))
    : whole;
  let reached = left;
  const part = ({ state, share }) =>
    svg(`rect.part.${state}`, { x: (reached += room * share) - room * share, y: 15, width: room * share, height: 4 });
  return [svg("text.counts", { x: left, y: 8 }, words), svg("rect.part", { x: left, y: 15, width: room, height: 4 }),
    shares(step).map(part)];
}

function box(run, node, groups) {
  const { x, y, width, height } = node;
  const isStep = node.step != null;
  const href = isStep
    ? link(["runs", run.run, "activations"], { step: node.step })
    : link(["runs", run.run, "documents"], { stream: node.stream });
  const [title, counts] = [svg("title"), svg("g")];
  const group = groups[node.group];
  const element = svg(`a.node.${node.kind}`, { href, transform: `translate(${x} ${y})`, "data-step": node.step }, title,
    svg("rect.box", { x: -width / 2, y: -height / 2, width, height, rx: isStep ? 8 : height / 2 }),
    svg("text.name", isStep ? { x: -width / 2 + 12, y: -8 } : { y: 4.5, "text-anchor": "middle" }, node.name),
    group && svg("text.mark", { x: width / 2 - 10, y: -8, "text-anchor": "end" }, group.startsWith("loop") ? "↻" : "⧉"),
    counts);
  let evidence = null;
  const warn = (risk) => {
    const level = Object.keys(RISK_LEVELS).find((level) => risk.chance >= RISK_LEVELS[level]);
    if (!level) return;
    evidence = risk.evidence;
    element.dataset.risk = level;
    element.append(svg("g.risk", { transform: `translate(${width / 2 - 36} ${-height / 2})` },
      svg("rect", { x: -28, y: -8, width: 56, height: 16, rx: 8 }),
      svg("text", { y: 3.5, "text-anchor": "middle" }, `risk ${percent(risk.chance)}`)));
  };
  const update = (step) => {
    fill(title, [node.name, ...node.details, group, step && phrase(step), evidence].filter(Boolean).join("\n"));
    if (!step) return;
    element.dataset.mood = mood(step);
    refill(counts, step, () => standing(node, step));
  };
  return { element, update, warn, node };
}

function notices(run) {
  return [
    run.error && h(".notice.failed", h("pre", run.error)),
    run.waits.map((wait) => h(".notice.waiting", wait)),
    run.open_tasks > 0 && h(".notice.waiting", h("span", `${format.count(run.open_tasks, "task")} for people`),
      h("a.button.primary", { href: link(["inbox"], { run: run.run }) }, "Open the inbox")),
    run.status === "waiting" && !run.is_submitted &&
      h(".notice.skipped", h("span", "The next ", h("code", "levada run"), " goes on with what has come by then.")),
  ];
}

function summary(run) {
  const states = STATES.filter((state) => run.steps.some((step) => step[state] > 0));
  const row = (step) => [
    h("a", { href: link(["runs", run.run, "activations"], { step: step.name }) }, step.name), meter(step),
    ...states.map((state) => (step[state] ? format.number(step[state]) : h("span.faint", "–"))),
  ];
  const running = (one) => h("a.line", { href: activationLink(run.run, one) }, badge("running", one.step), keyed(one));
  return [
    notices(run),
    h("section.card.dense", table(["Step", "", ...states.map((state) => `>${state}`)], run.steps.map(row))),
    run.running.length > 0 && h("section.card.padded", h("h3", "Running now"), run.running.slice(0, 12).map(running)),
    Object.keys(run.params).length > 0 && h("section.card.padded", h("h3", "Params"), chips(run.params)),
  ];
}

export const graphPage = runPage("graph", async ({ run, ask, onChange }) => {
  const graph = await ask("graph");
  const boxes = graph.nodes.map((node) => box(run, node, graph.groups));
  const [width, height] = [graph.width + 2 * MARGIN, graph.height + 2 * MARGIN];
  const drawing = svg("svg.graph", { viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}`, width },
    graph.edges.map(arrow), boxes.map(({ element }) => element));
  // It shrinks to fit, but not beyond being readable.
  drawing.style.minWidth = `${width * 0.6}px`;
  const side = h(".stack");
  let shown = run;
  const show = (run) => {
    shown = run;
    const steps = new Map(run.steps.map((step) => [step.name, step]));
    boxes.forEach(({ node, update }) => update(steps.get(node.step)));
    fill(side, summary(run));
  };
  show(run);
  onChange(show);
  // It reads earlier runs, so the graph neither waits for it nor fails with it.
  ask("risk").then(({ steps }) => {
    const risks = new Map(steps.map((risk) => [risk.step, risk]));
    boxes.forEach(({ node, warn }) => risks.has(node.step) && warn(risks.get(node.step)));
    show(shown);
  }, () => {});
  return h(".graph-page", h("section.card.canvas", drawing), side);
});
