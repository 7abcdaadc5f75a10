// The open tasks, one after another and by keyboard. The next few are loaded ahead, and an answer is
// sent while the next task is already shown.

import { get, link, send, url, watch } from "./api.js";
import { fill, h, refill, toast } from "./dom.js";
import { taskForm } from "./form.js";
import * as format from "./format.js";
import { previewOf } from "./preview.js";
import { chips, empty, keyed, when } from "./widgets.js";

/** Later tasks come into the list as these are answered. */
const MOST_LISTED = 500;
const LOADED_AHEAD = 5;
const DOCUMENTS_AT_ONCE = 6;

const KEYS = { "j k": "next, previous", t: "type", z: "zoom", c: "claim", r: "reassign", Esc: "leave a field" };

const title = (task) => `${task.step} ${task.key}`.trim();

async function figure(task, document, index) {
  const place = { base: `tasks/${task.id}/documents/${index}`, query: {} };
  const name = h("span", h("b", document.name), document.key !== task.key && [" ", keyed(document)]);
  return h("figure", h("figcaption", name, h("a", { href: url(place.base) }, "Download")), await previewOf(place));
}

async function figures(task, from = 0) {
  const to = from + DOCUMENTS_AT_ONCE;
  const shown = await Promise.all(task.documents.slice(from, to).map((document, at) => figure(task, document, from + at)));
  const onclick = async () => {
    more.firstChild.disabled = true;
    more.replaceWith(...(await figures(task, to)));
  };
  const more = h("figure.rest", h("button.button", { onclick }, `Show more of ${format.number(task.documents.length)}`));
  return task.documents.length > to ? [...shown, more] : shown;
}

class Inbox {
  tasks = [];
  current = null;
  /** The ids of tasks that were answered here. A list that was asked for earlier may still have them. */
  answered = new Set();
  sent = 0;
  sending = 0;
  forms = new Map();
  stages = new Map();
  /** The task whose documents are in sight. No other can be answered. */
  seen = null;

  queue = h("nav.card.queue", { "aria-label": "Tasks" });
  heading = h(".heading");
  stage = h(".stage");
  answer = h(".answer");
  handling = h(".handling");
  warning = h(".notice.failed", { hidden: true }, "A document could not be shown.",
    h("button.button", { onclick: () => this.markSeen(this.current) }, "Answer anyway"));
  byline = h("p.byline");
  panes = h(".inbox", this.queue, h("section.card", this.heading, this.stage), h("section.card", this.answer));
  nothing = h("section.card", empty("Nothing is waiting for you", "New tasks appear here as runs come to them."));

  constructor({ user, query, signal, showCount }, people) {
    Object.assign(this, { user, query, signal, showCount, people });
  }

  async refresh() {
    const { tasks, next } = await get("tasks", { run: this.query.run, limit: MOST_LISTED }, this.signal);
    const current = this.current;
    const open = tasks.filter((task) => !this.answered.has(task.id));
    const same = open.find((task) => task.id === current?.id);
    // It stays in its place, so that a key that was meant for it cannot answer another.
    if (current && !same) {
      open.splice(open.filter((task) => task.id < current.id).length, 0, current);
      if (!current.news) this.learnFate(current);
    }
    Object.assign(this, { tasks: open, hasMore: next != null });
    this.select(same ?? current ?? open[0]);
  }

  async learnFate(task) {
    const now = await get(`tasks/${task.id}`).catch(() => ({}));
    if (now.answered_by) task.news = `${now.answered_by} has answered this task.`;
    else if (now.state !== "open") task.news = "This task is no longer open to you.";
    else if (now.assignee && now.assignee !== this.user.name) task.news = `This task is now with ${now.assignee}.`;
    this.showState();
  }

  select(task) {
    const isAnother = task?.id !== this.current?.id;
    this.current = task;
    this.showState();
    if (!task) return;
    const at = this.tasks.indexOf(task);
    const near = [task, ...this.tasks.slice(Math.max(0, at - 1), at + 1 + LOADED_AHEAD)];
    const stages = new Map();
    near.forEach((one) => stages.set(one.id, stages.get(one.id) ?? this.stages.get(one.id) ?? this.load(one)));
    this.stages = stages;
    if (isAnother) this.showTask(task);
    if (this.seen !== task.id) this.showStage(task);
  }

  /** What failed is forgotten, so the next look at the list loads it again. */
  async load(task) {
    const shown = await figures(task);
    const isWhole = !shown.some((one) => one.querySelector(".broken"));
    if (!isWhole) this.stages.delete(task.id);
    return { shown, isWhole };
  }

  showTask(task) {
    this.seen = null;
    this.warning.hidden = true;
    this.stage.setAttribute("aria-busy", "true");
    fill(this.stage);
    fill(this.heading, h("h3", task.step, " ", keyed(task)),
      h("a", { href: link(["runs", task.run, "graph"]) }, `${task.workflow} #${task.run}`));
    if (!this.forms.has(task.id)) this.forms.set(task.id, taskForm(task.form, (body) => this.submit(task, body)));
    fill(this.answer, h("p.prompt", task.prompt || task.step), Object.keys(task.meta).length > 0 && chips(task.meta),
      this.warning, this.forms.get(task.id).element, this.handling,
      h(".keys", Object.entries(KEYS).map(([key, meaning]) => h("span", h("kbd", key), " ", meaning))));
    this.queue.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }

  async showStage(task) {
    const { shown, isWhole } = await this.stages.get(task.id);
    if (this.current?.id !== task.id || this.seen === task.id) return;
    fill(this.stage, shown.length ? shown : h("figure", empty("This task has no documents")));
    this.stage.setAttribute("aria-busy", "false");
    if (isWhole) this.markSeen(task);
    else this.warning.hidden = false;
  }

  markSeen(task) {
    this.seen = task.id;
    this.warning.hidden = true;
  }

  showState() {
    const { tasks, current } = this;
    [this.panes.hidden, this.nothing.hidden] = [!current, Boolean(current)];
    const open = tasks.filter((task) => !task.news).length;
    if (!this.query.run && !this.hasMore) this.showCount(open);
    fill(this.byline, h("span", `${format.number(open)}${this.hasMore ? " or more" : ""} open`),
      this.sent > 0 && h("span", `${format.number(this.sent)} answered`),
      this.query.run && h("span", `in run ${this.query.run}; `, h("a", { href: link(["inbox"]) }, "show all")));
    const holder = ({ assignee }) => (assignee === this.user.name ? "you" : assignee);
    const item = (task) => h("button", { tabindex: -1, onclick: () => this.select(this.tasks.find(({ id }) => id === task.id)) },
      h("span", keyed(task)), h("span.dim", [task.step, `#${task.run}`, holder(task)].filter(Boolean).join(" · ")));
    refill(this.queue, tasks.map((task) => [task.id, task.assignee]), () => tasks.map(item));
    this.queue.querySelector("[aria-current]")?.removeAttribute("aria-current");
    this.queue.children[tasks.indexOf(current)]?.setAttribute("aria-current", "true");
    if (current) refill(this.handling, [current.id, current.assignee, current.news], () => this.controls(current));
  }

  controls(task) {
    if (task.news) return h(".notice.waiting", task.news, h("button.button", { onclick: () => this.drop(task) }, "Next"));
    const isMine = task.assignee === this.user.name;
    const others = this.people.filter(({ name, roles }) => roles.includes(task.role) && name !== task.assignee);
    const whom = h("select.grow", { "aria-label": "Reassign to", required: true },
      h("option", { value: "" }, "Reassign to…"), others.map(({ name }) => h("option", { value: name }, name)));
    const onsubmit = (event) => {
      event.preventDefault();
      this.hand(task, "assign", { user: whom.value });
    };
    return [
      h(".line", h("span.dim.grow", isMine ? "With you" : task.assignee ? `With ${task.assignee}` : `Open to any ${task.role}`,
        task.deadline && [", due ", when(task.deadline)]),
        !task.assignee && h("button.button", { onclick: () => this.hand(task, "claim") }, "Claim"),
        task.assignee && h("button.button", { onclick: () => this.hand(task, "assign", { user: null }) }, "Release")),
      others.length > 0 && h("form.line", { onsubmit }, whom, h("button.button", "Reassign")),
    ];
  }

  async hand(task, verb, body) {
    try {
      await send("POST", `tasks/${task.id}/${verb}`, body);
      if (body?.user && body.user !== this.user.name) {
        toast(`${title(task)} is now with ${body.user}`);
        this.drop(task);
      }
    } catch (error) {
      toast(error.message, "waiting");
    }
    this.refresh().catch(() => {});
  }

  /** Takes a task off the list, and goes on to the one after it. */
  drop(task) {
    const at = this.tasks.findIndex(({ id }) => id === task.id);
    this.tasks = this.tasks.filter(({ id }) => id !== task.id);
    this.select(this.current?.id === task.id ? (this.tasks[at] ?? this.tasks[0]) : this.current);
  }

  async submit(task, body) {
    if (this.seen !== task.id) return;
    this.answered.add(task.id);
    this.sending += 1;
    this.drop(task);
    try {
      await send("POST", `tasks/${task.id}/answer`, body);
      this.sent += 1;
      this.forms.delete(task.id);
    } catch (error) {
      toast(`Your answer to ${title(task)} was not taken: ${error.message}`, error.status === 409 ? "waiting" : "failed");
      // If it is still open, it comes back with its form as it was filled in.
      this.answered.delete(task.id);
      this.refresh().catch(() => {});
    }
    this.sending -= 1;
    this.showState();
  }

  move(by) {
    const [left, next] = [this.current, this.tasks[this.tasks.indexOf(this.current) + by]];
    if (next) this.select(next);
    if (left.news) this.drop(left);
  }

  /** Says whether the key was used. */
  press({ key: typed, target, repeat, ctrlKey, metaKey, altKey }) {
    const key = typed?.length === 1 ? typed.toLowerCase() : typed;
    const form = this.forms.get(this.current?.id);
    if (!form || altKey) return false;
    const [isTyping, isOnControl] = [target.matches("input, textarea, select"), target.matches("a, button:not([aria-pressed], .queue *)")];
    const actions = new Map();
    if (ctrlKey || metaKey || !(isTyping || isOnControl)) actions.set("Enter", () => repeat || form.element.requestSubmit());
    actions.set("Escape", () => target.blur());
    if (!(isTyping || ctrlKey || metaKey)) {
      ["j", "ArrowDown"].forEach((key) => actions.set(key, () => this.move(1)));
      ["k", "ArrowUp"].forEach((key) => actions.set(key, () => this.move(-1)));
      actions.set("t", form.type).set("c", () => this.hand(this.current, "claim"));
      actions.set("r", () => this.handling.querySelector("select")?.focus());
      actions.set("z", () => this.stage.querySelectorAll(".picture").forEach((picture) => picture.click()));
      // A key that is held down must not answer task after task.
      if (!repeat && this.seen === this.current.id && form.press(key)) return true;
    }
    actions.get(key)?.();
    return actions.has(key);
  }
}

export async function inboxPage(visit) {
  const inbox = new Inbox(visit, await get("users", {}, visit.signal));
  await watch(visit.signal, () => inbox.refresh().then(() => true), 3000);
  const whileOpen = { signal: visit.signal };
  addEventListener("keydown", (event) => inbox.press(event) && event.preventDefault(), whileOpen);
  addEventListener("beforeunload", (event) => inbox.sending > 0 && event.preventDefault(), whileOpen);
  return { title: "Inbox", content: [h(".title", h("h1", "Inbox"), inbox.byline), inbox.panes, inbox.nothing] };
}
