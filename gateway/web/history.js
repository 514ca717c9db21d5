// The sidebar's list of sessions. The event "sessions" on the window refreshes it.

import { AGENT, get } from "./api.js";
import { button, empty, fill, h, problem, when } from "./dom.js";

const PAGE = 50;

export function history() {
  const list = h("div.sessions");
  const filter = h("input", { type: "search", placeholder: "Filter history", "aria-label": "Filter history", oninput: show });
  let sessions = [];
  let more = false;

  async function load(offset) {
    const page = (await get(`${AGENT}/sessions?limit=${PAGE}&offset=${offset}`)).sessions;
    sessions = [...new Map([...sessions.slice(0, offset), ...page].map((each) => [each.sessionId, each])).values()];
    more = page.length === PAGE;
    show();
  }

  function show() {
    const words = filter.value.toLowerCase();
    const shown = sessions.filter((each) => each.kind !== "scenes" && `${each.query} ${each.traceName}`.toLowerCase().includes(words));
    const focused = list.contains(document.activeElement) && document.activeElement.href;
    fill(
      list,
      shown.length ? shown.map(entry) : empty(words ? "Nothing here matches." : "Your questions will be listed here."),
      more && button("Show older", () => load(sessions.length), ".plain-button"),
    );
    [...list.children].find((each) => each.href === focused)?.focus();
  }

  addEventListener("sessions", () => load(0).catch((error) => fill(list, problem(error))));
  return h("section.history", { "aria-label": "History" }, filter, list);
}

function entry(session) {
  const href = `#/session/${session.sessionId}`;
  return h(
    "a",
    { href, title: session.query, "aria-current": location.hash.startsWith(href) && "page" },
    h("span.name", session.query),
    h("small", h("span.name", session.traceName), session.status === "completed" ? when(session.createdAt) : h(`span.status.${session.status}`, session.status)),
  );
}
