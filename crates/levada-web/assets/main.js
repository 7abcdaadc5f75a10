// Shows the page that the address names, to someone who has signed in.

import { get, link, watch } from "./api.js";
import { fill, h } from "./dom.js";
import { short } from "./format.js";
import { graphPage } from "./graph.js";
import { historyPage } from "./history.js";
import { inboxPage } from "./inbox.js";
import { activationPage, documentPage } from "./lineage.js";
import { activationsPage, documentsPage, failuresPage } from "./lists.js";
import { runsPage } from "./runs.js";
import { accountPage, signIn, signOut } from "./session.js";
import { timelinePage } from "./timeline.js";
import { empty } from "./widgets.js";
import { workersPage } from "./workers.js";

const PAGES = new Map(Object.entries({
  runs: runsPage,
  inbox: inboxPage,
  workers: workersPage,
  history: historyPage,
  account: accountPage,
  "runs/graph": graphPage,
  "runs/timeline": timelinePage,
  "runs/documents": documentsPage,
  "runs/document": documentPage,
  "runs/activations": activationsPage,
  "runs/activation": activationPage,
  "runs/failures": failuresPage,
}));

const [bar, page, waiting] = [document.getElementById("bar"), document.getElementById("page"), h("span.count")];
let visit = new AbortController();

const showCount = (tasks) => fill(waiting, tasks > 0 && short(tasks));

function showBar(user, section) {
  const item = (name, ...label) => h("a", { href: link([name]), "aria-current": name === section && "page" }, label);
  fill(bar,
    h("a.brand", { href: "#/" }, h("img", { src: "assets/logo.svg", alt: "", width: 26, height: 26 }), "Levada"),
    item("runs", "Runs"), item("inbox", "Inbox", waiting),
    user.may.includes("read") && [item("workers", "Workers"), item("history", "History")],
    h("span.grow"), h("span.lost", "The server does not answer"),
    item("account", user.name), h("button.plain", { onclick: signOut }, "Sign out"));
}

async function open(user) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  page.classList.add("loading");
  let shown;
  try {
    const address = new URL(location.hash.slice(1).replace(/^\/*/, "/"), location.origin);
    const parts = address.pathname.split("/").filter(Boolean).map(decodeURIComponent);
    if (!parts.length) parts.push(user.may.includes("read") ? "runs" : "inbox");
    showBar(user, parts[0]);
    const make = PAGES.get(parts.length > 1 ? `${parts[0]}/${parts[2] ?? "graph"}` : parts[0]);
    if (!make) throw new Error("there is no such page");
    shown = await make({ user, parts, query: Object.fromEntries(address.searchParams), signal, showCount });
  } catch (error) {
    shown = { title: "Error", content: h("section.card", empty("This page cannot be shown", error.message)) };
  }
  if (signal.aborted) return;
  document.title = `${shown.title} · Levada`;
  page.classList.remove("loading");
  fill(page, shown.content);
  scrollTo(0, 0);
}

const user = await get("session").catch(() => signIn(page));
addEventListener("signed-out", () => location.reload());
addEventListener("hashchange", () => open(user));
open(user);
watch(new AbortController().signal, async () => {
  await get("tasks/count").then(({ count }) => showCount(count), () => {});
  return true;
}, 5000);
