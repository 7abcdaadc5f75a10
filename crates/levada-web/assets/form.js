// The form of a task. Each field has `read`, which gives `undefined` while it is blank.

import { h } from "./dom.js";
import * as format from "./format.js";

/** `options` are triples of a value, its label and its key. */
function buttons(label, options) {
  let chosen;
  const choose = (at) => {
    chosen = at;
    all.forEach((button, own) => button.setAttribute("aria-pressed", own === at));
  };
  const all = options.map(([, words, key], at) =>
    h("button.button", { type: "button", "aria-pressed": "false", onclick: () => choose(chosen === at ? undefined : at) },
      words, key && h("kbd", { "aria-hidden": "true" }, key)));
  return {
    element: h("fieldset.field", h("legend", label), h(".options", all)),
    read: () => options[chosen]?.[0],
    keys: options.map(([, , key]) => key),
    choose,
  };
}

const typed = (label, input, read) => ({ element: h("label.field", h("span", label), input), input, read: () => read(input) });

const range = ({ min, max }) => ["a number", min != null && `from ${min}`, max != null && `up to ${max}`].filter(Boolean).join(" ");

const KINDS = {
  boolean: (label) => buttons(label, [[true, "Yes", "y"], [false, "No", "n"]]),
  choice: (label, { options }) =>
    buttons(label, options.map((option, at) => [option, format.value(option), at < 9 && String(at + 1)])),
  // The server reads what was typed. A number input would make 5 of `0,5`, and JavaScript round a long one.
  number: (label, limits) =>
    typed(label, h("input", { type: "text", autocomplete: "off", placeholder: range(limits) }), ({ value }) => value.trim() || undefined),
  text: (label) => typed(label, h("textarea", { rows: 3 }), ({ value }) => (value.trim() ? value : undefined)),
  file: (label) => typed(label, h("input", { type: "file" }), ({ files }) => files[0]),
};

function body(fields) {
  const given = fields.map((field) => [field.name, field.read()]).filter(([, value]) => value !== undefined);
  if (!given.some(([, value]) => value instanceof File)) return Object.fromEntries(given);
  const parts = new FormData();
  given.forEach(([name, value]) => parts.append(name, value));
  return parts;
}

/** Gives `onAnswer` the body of the request, once every required field has a value. */
export function taskForm(specs, onAnswer) {
  const fields = specs.map((spec) => ({
    ...spec,
    ...KINDS[spec.type]([spec.name, !spec.required && h("span.dim", " (optional)")], spec),
  }));
  const lacking = () => fields.filter((field) => field.required && field.read() === undefined);
  const onsubmit = (event) => {
    event.preventDefault();
    const blank = lacking();
    fields.forEach((field) => field.element.classList.toggle("lacking", blank.includes(field)));
    if (blank.length) blank[0].input?.focus();
    else onAnswer(body(fields));
  };
  const element = h("form.stack", { onsubmit }, fields.map((field) => field.element),
    h("button.button.primary", "Send the answer", h("kbd", { "aria-hidden": "true" }, "Enter")));

  /** Says whether the key was one of the form's. The key that fills the last required field sends. */
  function press(key) {
    const takers = fields.filter((field) => field.keys?.includes(key));
    const field = takers.find((field) => field.read() === undefined) ?? takers.at(-1);
    if (!field) return false;
    const wasLacking = lacking().includes(field);
    field.choose(field.keys.indexOf(key));
    if (wasLacking && !lacking().length) element.requestSubmit();
    else lacking()[0]?.input?.focus();
    return true;
  }
  return { element, press, type: () => fields.find((field) => field.input)?.input.focus() };
}
