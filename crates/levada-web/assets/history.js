// The attribute history: a chart for each element of a branch.

import { get, link, watch } from "./api.js";
import { h, refill, svg } from "./dom.js";
import * as format from "./format.js";
import { empty, pager, sideList } from "./widgets.js";

const CHARTS = 24;
const [WIDTH, LEFT, RIGHT, TOP, BOTTOM] = [400, 74, 384, 14, 124];

const duration = (value) => (value ? format.seconds(value) : "0");

const SPELLINGS = {
  seconds: duration,
  uptime: duration,
  bytes: format.size,
  share: (value) => `${(value * 100).toFixed(1)}%`,
  number: (value) => String(Number(value.toPrecision(5))),
};

/** The values are evenly spaced, since runs come in bursts. */
function plot({ values, times, censored, unit }) {
  const spell = SPELLINGS[unit];
  const [low, most] = [Math.min(0, ...values), Math.max(0, ...values)];
  const high = most > low ? most : low + 1;
  const x = (at) => (values.length > 1 ? LEFT + ((RIGHT - LEFT) * at) / (values.length - 1) : (LEFT + RIGHT) / 2);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * (value - low)) / (high - low);
  const points = values.map((value, at) => `${x(at)},${y(value)}`).join(" ");
  const level = (value) => [
    svg("line.grid", { x1: LEFT, x2: RIGHT, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, spell(value)),
  ];
  const dot = (value, at) =>
    svg(`circle.${censored?.[at] === false ? "failure" : values.length > 40 ? "hidden" : ""}`, { cx: x(at), cy: y(value), r: 3 },
      svg("title", `${spell(value)}${censored?.[at] === false ? ", then a failure" : ""}\n${format.time(times[at] * 1000)}`));
  const end = (at, place, anchor) =>
    svg("text", { x: place, y: BOTTOM + 18, "text-anchor": anchor }, format.relative(times.at(at) * 1000));
  return svg("svg", { viewBox: `0 0 ${WIDTH} ${BOTTOM + 28}` }, [low, (low + high) / 2, high].map(level),
    svg("polygon.area", { points: `${x(0)},${y(0)} ${points} ${x(values.length - 1)},${y(0)}` }),
    svg("polyline.curve", { points }), values.map(dot), end(0, LEFT, "start"), end(-1, RIGHT, "end"));
}

function chart(element, under) {
  const { analysis, values, unit } = element;
  const figures = [["latest", values.at(-1)], ["mean", analysis.mean], ["forecast", analysis.forecast], ["between failures", analysis.mtbf]];
  return h("section.card.chart",
    h(".heading", h("h3", element.element.slice(under.length).replace(/^\//, "") || under), h("span.dim", format.count(element.count, "value"))),
    values.length > 0 && plot(element),
    h("p.note.byline", figures.map(([name, value]) => value != null && h("span", `${name} `, h("b", SPELLINGS[unit](value))))));
}

export async function historyPage({ query, signal }) {
  const parts = (query.under ?? "").split("/").filter(Boolean);
  const [under, offset, view] = [parts.join("/"), Number(query.offset ?? 0), h("div")];
  const to = (parts, offset) => link(["history"], { under: parts.join("/") || null, offset });
  await watch(signal, async () => {
    const listing = await get("history", { under, offset, limit: CHARTS }, signal);
    const branches = Object.entries(listing.branches).map(([label, count]) => ({ label, note: count, href: to([...parts, label]) }));
    refill(view, listing, () => listing.total === 0
      ? h("section.card", empty("Nothing is recorded here", "Runs that last a second or more feed the history."))
      : h(".with-side", sideList([{ label: "all", note: listing.total, href: to(parts), isCurrent: true }, ...branches]),
        h(".stack", h(".charts", listing.items.map((element) => chart(element, under))),
          pager({ total: listing.total, offset, limit: CHARTS }, "element", (at) => to(parts, at)))));
    return true;
  }, 3000);
  const crumbs = ["History", ...parts].map((name, at) =>
    at === parts.length ? name : [h("a.dim", { href: to(parts.slice(0, at)) }, name), h("span.dim", "/")]);
  return { title: "History", content: [h(".title", h("h1", crumbs)), view] };
}
