// Building elements. Text only ever becomes text nodes, so no key, log or document can be markup.

function build(element, spec, items) {
  const classes = spec.split(".").slice(1);
  if (classes.length) element.classList.add(...classes.filter(Boolean));
  const attributes = items[0]?.constructor === Object ? items.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, items);
}

/** `h("a.button", {href}, "Open")`. Lists are flattened, and `null` and `false` left out. */
export const h = (spec, ...items) => build(document.createElement(spec.split(".")[0] || "div"), spec, items);

export const svg = (spec, ...items) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", spec.split(".")[0]), spec, items);

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** Like `fill`, but leaves the element alone, with its selection and focus, while `data` is the same. */
export function refill(element, data, render) {
  const state = JSON.stringify(data);
  if (element.shown !== state) fill(element, render());
  element.shown = state;
}

/** One with a tone stays until it is clicked. */
export function toast(message, tone = "") {
  const note = h(`.toast.${tone}`, { onclick: () => note.remove() }, h("span.grow", message),
    tone && h("button.plain", { "aria-label": "Dismiss" }, "✕"));
  document.getElementById("toasts").append(note);
  if (!tone) setTimeout(() => note.remove(), 3000);
}
