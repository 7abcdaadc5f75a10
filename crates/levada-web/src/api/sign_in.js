// Keeps the session that a sign-in link has opened, and goes on to the page.
const token = document.querySelector("meta[name=token]").content;
if (token) localStorage.setItem("levada.token", token);
location.replace("/");
