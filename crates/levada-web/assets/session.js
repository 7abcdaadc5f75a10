// Signing in and out, and one's own account.

import { TOKEN, get, send } from "./api.js";
import { fill, h, toast } from "./dom.js";
import { facts } from "./widgets.js";

const field = (label, name, attributes) => h("label", label, h("input", { name, required: true, ...attributes }));

/** A form that opens a session with `submit`, or shows why that failed. */
function sessionForm(content, action, submit, onDone) {
  const complaint = h("p.bad", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      const session = await submit(Object.fromEntries(new FormData(event.target)));
      localStorage.setItem(TOKEN, session.token);
      onDone(session);
    } catch (error) {
      fill(complaint, error.message);
    }
  };
  return h("form.card.sign-in", { onsubmit }, content, complaint, h("button.button.primary", action));
}

/** Resolves with the user, once somebody has signed in. */
export const signIn = (page) => new Promise((resolve) => {
  document.title = "Sign in · Levada";
  const content = [
    h("h1", h("img", { src: "assets/logo.svg", alt: "", width: 36, height: 36 }), "Levada"),
    field("Name", "name", { autocomplete: "username", autocapitalize: "none" }),
    field("Password", "password", { type: "password", autocomplete: "current-password" }),
  ];
  const form = sessionForm(content, "Sign in", (given) => send("POST", "session", given), resolve);
  form.append(h("p.dim", "No password? ", h("code", "levada users link"), " prints a link that signs you in."));
  fill(page, form).querySelector("input").focus();
});

export async function signOut() {
  try {
    await send("DELETE", "session");
    localStorage.removeItem(TOKEN);
    location.reload();
  } catch (error) {
    toast(`You are still signed in: ${error.message}`, "failed");
  }
}

export async function accountPage() {
  const user = await get("session");
  const content = [
    h("h1", user.name),
    facts({ Roles: user.roles.join(", ") || "none", Rights: user.may.join(", ") || "answering tasks" }),
    user.has_password && field("Current password", "old", { type: "password", autocomplete: "current-password" }),
    field("New password", "new", { type: "password", autocomplete: "new-password" }),
  ];
  const onDone = () => {
    toast("The password is set");
    location.hash = "#/";
  };
  return { title: user.name, content: sessionForm(content, "Set the password", (given) => send("PUT", "session/password", given), onDone) };
}
