// Calls to the JSON API, and addresses within the page.

export class Refusal extends Error {
  constructor(status, body) {
    super(body.error ?? `the server answered with status ${status}`);
    this.status = status;
  }
}

function withQuery(path, query) {
  const given = Object.entries(query ?? {}).filter(([, value]) => value != null);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const url = (path, query) => withQuery(`api/${path}`, query);

/** `link(["runs", 3, "documents"], {stream: "mask"})`. */
export const link = (parts, query) => withQuery(`#/${parts.map(encodeURIComponent).join("/")}`, query);

export const TOKEN = "levada.token";

async function call(address, options) {
  const token = localStorage.getItem(TOKEN);
  const headers = { ...options.headers, ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(address, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("the server does not answer");
  });
  const body = response.headers.get("content-type")?.includes("json") ? await response.json() : {};
  if (response.status === 401) dispatchEvent(new Event("signed-out"));
  if (!response.ok) throw new Refusal(response.status, body);
  return body;
}

export const get = (path, query, signal) => call(url(path, query), { signal });

export function send(method, path, body = {}) {
  const isForm = body instanceof FormData;
  const headers = isForm ? {} : { "content-type": "application/json" };
  return call(url(path), { method, headers, body: isForm ? body : JSON.stringify(body) });
}

/**
 * Calls `look` now, and again while it returns true and the page is open and in sight. A slow
 * answer lengthens the pause, so that watching a large run takes little of the server.
 */
export async function watch(signal, look, pause = 1000) {
  const again = async () => {
    if (signal.aborted) return;
    const began = performance.now();
    let goesOn = true;
    try {
      if (!document.hidden) goesOn = await look();
      document.body.classList.remove("cut-off");
    } catch {
      if (!signal.aborted) document.body.classList.add("cut-off");
    }
    if (goesOn) setTimeout(again, pause + 4 * (performance.now() - began));
  };
  if (await look()) setTimeout(again, pause);
}
