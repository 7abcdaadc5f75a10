// When each machine ran what. Drag across it to look closer.

import { link } from "./api.js";
import { fill, h, svg, toast } from "./dom.js";
import * as format from "./format.js";
import { runPage } from "./run.js";
import { activationLink, empty, latest } from "./widgets.js";

const BUCKETS = 400;
const WIDTH = 1000;
const LOAD_HEIGHT = 110;

/** Neighbours in the list differ in both hue and lightness. Red is kept for failures. */
export const colour = (index) => `oklch(${[0.64, 0.78, 0.54][index % 3]} 0.105 ${70 + ((115 + index * 155) % 250)})`;

const canvas = (height, ...content) =>
  svg("svg", { viewBox: `0 0 ${WIDTH} ${height}`, preserveAspectRatio: "none", height }, content);

function bars(run, row, place, colours) {
  const lanes = row.bars.reduce((most, bar) => Math.max(most, bar.lane + 1), 1);
  const pitch = Math.max(3, Math.min(34, 320 / lanes));
  return canvas(lanes * pitch, row.bars.map((bar) => {
    const [x, end] = [place(bar.start), place(bar.end)];
    const words = `${bar.step} ${bar.key}${bar.round ? ` (round ${bar.round})` : ""}`;
    return svg("a", { href: activationLink(run.run, bar) },
      svg("title", `${words}\n${bar.failed ? "failed after " : ""}${format.seconds(bar.end - bar.start)}`),
      svg(`rect.bar.${bar.failed ? "failed" : ""}`, {
        x, width: Math.max(end - x - 0.5, 0.8), y: (bar.lane + 0.08) * pitch, height: pitch * 0.84, fill: colours.get(bar.step),
      }));
  }));
}

function load(row, colours) {
  let floor = Array(BUCKETS).fill(0);
  const layers = row.load.map(({ step, values }) => [step, floor, (floor = floor.map((below, at) => below + values[at]))]);
  const peak = Math.max(1, Math.ceil(Math.max(...floor) - 0.01));
  const edge = (values) => values.flatMap((value, at) =>
    [at, at + 1].map((side) => `${(side * WIDTH) / BUCKETS},${(LOAD_HEIGHT * (1 - value / peak)).toFixed(1)}`));
  const area = ([step, low, high]) =>
    svg("polygon", { points: [...edge(high), ...edge(low).reverse()].join(" "), fill: colours.get(step) }, svg("title", step));
  return [canvas(LOAD_HEIGHT, layers.map(area)), h("span.peak", `${peak} at once`)];
}

/** Calls `onChoice` with the ends of a drag, as shares of the element's width. */
function draggable(element, onChoice) {
  const brush = h(".brush");
  const share = (event) => {
    const { left, width } = element.getBoundingClientRect();
    return Math.min(1, Math.max(0, (event.clientX - left) / width));
  };
  element.addEventListener("pointerdown", (down) => {
    if (down.button !== 0) return;
    down.preventDefault();
    const [dragging, ends] = [new AbortController(), (event) => [share(down), share(event)].sort((a, b) => a - b)];
    addEventListener("pointermove", (move) => {
      const [from, to] = ends(move);
      Object.assign(brush.style, { left: `${from * 100}%`, width: `${(to - from) * 100}%` });
      element.append(brush);
    }, dragging);
    addEventListener("pointerup", (up) => {
      dragging.abort();
      brush.remove();
      if (Math.abs(up.clientX - down.clientX) > 4) onChoice(...ends(up));
    }, dragging);
  });
  return element;
}

function draw(run, timeline) {
  const { from, to, rows } = timeline;
  if (!rows.length) return h("section.card", empty("Nothing was executed", "Activations that were reused took no time in this run."));
  const colours = new Map(run.steps.map((step, at) => [step.name, colour(at)]));
  const present = new Set(rows.flatMap((row) => row.load.map(({ step }) => step)));
  const place = (time) => ((time - from) / (to - from)) * WIDTH;
  const address = (start, end) => link(["runs", run.run, "timeline"], { from: start.toFixed(6), to: end.toFixed(6) });
  const zoom = (left, right) => (location.hash = address(from + left * (to - from), from + right * (to - from)));
  const marks = format.ticks(from, to, 8);
  const decimals = Math.max(0, Math.min(6, Math.ceil(-Math.log10((marks[1] ?? to) - marks[0]) - 0.01)));
  const label = (time) => (to - from > 160 && time ? format.seconds(time).replace(/ 0 \w+$/, "") : `${time.toFixed(decimals)} s`);
  const at = (time) => ({ style: { left: `${(place(time) / WIDTH) * 100}%` } });
  const isAggregated = rows.some((row) => row.activations > row.bars.length);
  const line = (row) => [
    h(".who", h("b", run.imported && !row.machine ? "unknown machine" : format.machine(row.machine)),
      h("span.dim", format.count(row.activations, "activation")), h("span.dim", `${format.seconds(row.busy_seconds)} of work`),
      row.failed > 0 && h("span.bad", `${format.number(row.failed)} failed`)),
    draggable(h(".track", marks.map((time) => h("i.rule", at(time))),
      isAggregated ? load(row, colours) : bars(run, row, place, colours)), zoom),
  ];
  const isZoomed = from > timeline.first || to < timeline.last;
  const wider = address(Math.max(timeline.first, from - (to - from)), Math.min(timeline.last, to + (to - from)));
  return [
    h(".toolbar",
      h("span.dim.grow", isAggregated
        ? "How many activations were under way. Drag across a stretch to look closer, down to single activations."
        : "Each bar is an activation. Drag across a stretch to look closer.",
        timeline.starts_are_estimated && " The trace has no start times, so they are estimated."),
      isZoomed && [h("a.button", { href: wider }, "Zoom out"), h("a.button", { href: link(["runs", run.run, "timeline"]) }, "Whole run")]),
    h("section.card.padded",
      h(".timeline", h("span"), h(".axis", marks.map((time) => h("span", at(time), label(time)))), rows.map(line)),
      h(".legend", [...colours].filter(([step]) => present.has(step)).map(([step, background]) =>
        h("span", h("i", { style: { background } }), step)))),
  ];
}

export const timelinePage = runPage("timeline", async ({ run, ask, query, onChange }) => {
  const view = h(".stack");
  const refresh = latest(
    () => ask("timeline", { from: query.from, to: query.to, buckets: BUCKETS }),
    (timeline) => fill(view, draw(run, timeline)),
    (error) => error.name === "AbortError" || toast(error.message, "failed"));
  await refresh();
  onChange(() => view.querySelector(".brush") || refresh());
  return view;
});
