// The pieces that several pages have.

import { link } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";

export const STATES = ["executed", "reused", "skipped", "failed", "blocked", "running", "waiting", "queued"];

export const isOpen = (run) => ["running", "waiting"].includes(run.status);

export const badge = (state, label = state) => h(`span.badge.${state}`, label);

export const when = (moment) => moment && h("time", { title: format.time(moment) }, format.relative(moment));

export const empty = (title, hint) => h(".empty", h("h3", title), hint && h("p", hint));

export const keyed = ({ key, round }) => [
  key === "" ? h("span.dim", "(no key)") : h("span.key", key),
  round > 0 && h("span.round", `round ${round}`),
];

export const documentLink = (run, { stream, key, round }) => link(["runs", run, "document"], { stream, key, round });

export const activationLink = (run, { step, key, round }) => link(["runs", run, "activation"], { step, key, round });

/** The states that a tally has any of, each with its number and its share. */
export function shares(tally) {
  const present = STATES.filter((state) => tally[state] > 0);
  const total = present.reduce((sum, state) => sum + tally[state], 0);
  return present.map((state) => ({ state, number: tally[state], share: tally[state] / total }));
}

export const phrase = (tally, spell = format.number) =>
  shares(tally).map(({ state, number }) => `${spell(number)} ${state}`).join(", ");

export const meter = (tally) =>
  h(".meter", { title: phrase(tally) }, shares(tally).map(({ state, share }) => h(`i.${state}`, { style: { flexGrow: share } })));

export const chips = (fields) =>
  h(".chips", Object.entries(fields).map(([name, value]) =>
    h("span.chip", { title: format.value(value) }, h("b", name), format.value(value))));

/** Pairs of a name and a value; those without a value are left out. */
export const facts = (pairs) =>
  h("dl.facts", Object.entries(pairs).map(([name, value]) =>
    (value || value === 0) ? h("div", h("dt", name), h("dd", value)) : null));

/** A heading that starts with `>` is that of a column of numbers. A row's first link is the row's. */
export function table(headings, rows) {
  const side = (at) => (headings[at]?.startsWith(">") ? ".number" : "");
  const follow = (event) => {
    if (!event.target.closest("a, button") && getSelection().isCollapsed) event.currentTarget.querySelector("a")?.click();
  };
  return h(".scroll", h("table",
    h("thead", h("tr", headings.map((heading, at) => h(`th${side(at)}`, heading.replace(/^>/, ""))))),
    h("tbody", rows.map((cells) => h("tr", { onclick: follow }, cells.map((cell, at) => h(`td${side(at)}`, cell)))))));
}

/** `to` gives the address of the list at an offset. */
export function pager({ total, offset, limit }, noun, to) {
  const last = Math.max(0, Math.ceil(total / limit) - 1) * limit;
  const go = (label, name, target) =>
    h("a.button", { href: target !== offset && to(target), "aria-label": name, "aria-disabled": target === offset && "true" }, label);
  if (total <= limit && offset === 0) return h(".pager", h("span.dim", format.count(total, noun)));
  const range = `${format.number(Math.min(offset + 1, total))}–${format.number(Math.min(offset + limit, total))}`;
  return h(".pager", h("span.dim", `${range} of ${format.count(total, noun)}`),
    go("«", "First page", 0), go("‹", "Previous page", Math.max(0, Math.min(last, offset - limit))),
    go("›", "Next page", Math.min(last, offset + limit)), go("»", "Last page", last));
}

export function searchBox(text, placeholder, onSearch) {
  let pending;
  const oninput = ({ target }) => {
    clearTimeout(pending);
    pending = setTimeout(() => target.isConnected && onSearch(target.value), 150);
  };
  return h("input.search", { type: "search", value: text, placeholder, "aria-label": "Search", spellcheck: "false", oninput });
}

export const sideList = (items) =>
  h("nav.side", items.map(({ label, note, href, isCurrent }) =>
    h("a", { href, "aria-current": isCurrent && "page" }, h("span", label), note != null && h("span.dim", note))));

/** Runs `load` at each call, and lets only the latest call's result reach `show`. */
export function latest(load, show, complain) {
  let calls = 0;
  return async (...given) => {
    const call = ++calls;
    try {
      const result = await load(...given);
      if (call === calls) show(result);
    } catch (error) {
      if (call === calls) complain(error);
    }
  };
}
