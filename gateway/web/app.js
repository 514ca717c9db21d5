// The frame of the page: signing in, the sidebar, and which view the address names.

import { hasKey, me, signIn, signOut } from "./api.js";
import { button, field, fill, form, h, problem, submit } from "./dom.js";
import { history } from "./history.js";
import { home } from "./home.js";
import { closeEvidence } from "./result.js";
import { settings } from "./settings.js";
import { workspace } from "./workspace.js";

const THEMES = ["auto", "light", "dark"];
const brand = () => h("a.brand", { href: "#/" }, h("img", { src: "web/icon.svg", alt: "" }), "SmartPerfetto Gateway");

function signInForm(error) {
  const key = h("input", { name: "key", type: "password", required: true, autocomplete: "off" });
  const enter = async (values) => (await signIn(values.key.trim()), shell());
  const help = h("p.quiet", "Your admin makes keys. The operator's is shown the first time that ", h("code", "smp serve"), " starts.");
  fill(document.body, form(".sign-in.card.stack", enter, brand(), error && problem(error), field("API key", key), submit("Sign in"), help));
  key.focus();
}

function themeButton() {
  const show = () => fill(element, `Theme: ${(document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "auto")}`);
  const next = () => localStorage.setItem("theme", THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % 3]);
  const element = button("", () => (next(), show()), ".plain-button");
  return show();
}

function shell() {
  const main = h("main", { tabIndex: -1 });
  const links = h("div.links", h("a", { href: "#/" }, "Traces", h("kbd", "t")), h("a", { href: "#/settings" }, "Settings"));
  const account = h("footer", h("p", h("b", me.tenant), ` · ${me.role}`), h("p", themeButton(), button("Sign out", signOut, ".plain-button")));
  const skip = button("Skip to content", () => main.focus(), ".skip");
  fill(document.body, skip, h("nav", brand(), links, history(), account), main).className = "app";

  let leaving;
  const route = () => {
    leaving?.abort();
    leaving = new AbortController();
    closeEvidence();
    document.querySelector("dialog")?.close();
    document.title = "SmartPerfetto Gateway";
    const [, kind, id, tab] = location.hash.split("/").map((part) => part.replace(/[^\w-]/g, ""));
    const { signal } = leaving;
    if (kind === "settings") fill(main, settings(id));
    else fill(main, ["trace", "session"].includes(kind) && id ? workspace(kind, id, tab, signal) : home(signal));
    main.focus();
    dispatchEvent(new Event("sessions"));
  };
  addEventListener("hashchange", route);
  route();
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape") return closeEvidence();
  if (event.target.closest("input, textarea, select, dialog") || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = { "/": "main textarea", h: "nav input", t: ".links a" }[event.key];
  const element = target && document.querySelector(target);
  if (!element) return;
  event.preventDefault();
  element.href ? element.click() : element.focus();
});
// A file that misses the drop zone must not replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());

themeButton();
if (hasKey()) signIn().then(shell, signInForm);
else signInForm();
