// Results, which the gateway renders with the report's own templates, and the panel of rows and SQL behind a number.

import { me, request } from "./api.js";
import { button, h } from "./dom.js";
import { openInPerfetto } from "./perfetto.js";

// The only place where a string becomes markup. The page's policy allows no other, and no inline script in any case.
const rules = { createHTML: (html) => html };
const fromGateway = globalThis.trustedTypes?.createPolicy("results", rules) ?? rules;
let opener = null;

export async function result(path, trace, signal) {
  const element = h("div.result");
  element.innerHTML = fromGateway.createHTML(await (await request("GET", path, { signal })).text());
  element.onclick = (event) => follow(event, element);
  for (const finding of me.perfettoUiUrl && trace ? element.querySelectorAll("[data-start]") : []) {
    const open = () => openInPerfetto(trace, finding.dataset.start, finding.dataset.end);
    (finding.querySelector("details > p") ?? finding.firstElementChild).append(" ", button("Open in Perfetto", open, ".plain-button.inline"));
  }
  return element;
}

/** A finding's plain text, in which backticks enclose names from the trace. */
export const said = (text) => text.split("`").map((part, n) => (n % 2 ? h("code", part) : part));

function follow(event, source) {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  event.preventDefault();
  const id = `#${CSS.escape(link.getAttribute("href").slice(1))}`;
  const copy = source.querySelector(id)?.closest("details")?.cloneNode(true);
  if (!copy) return;
  const cell = copy.querySelector(id);
  for (const each of copy.querySelectorAll("[id]")) each.removeAttribute("id");
  const [summary, ...content] = copy.children;
  const from = source.contains(link) ? link : opener;

  closeEvidence();
  opener = from;
  const header = h("header", h("div", h("h3", summary.firstElementChild), summary.querySelector("small")), button("Close", closeEvidence, ".plain-button"));
  const panel = h("aside.drawer", { tabIndex: -1, "aria-label": "Evidence", onclick: (click) => follow(click, source) }, header, content);
  if (cell.matches("td")) {
    cell.classList.add("target");
    header.after(record(cell));
  }
  panel.querySelector(".sql")?.before(h("h2", "SQL"));
  document.body.append(panel);
  panel.focus();
  for (const target of panel.querySelectorAll(".target")) target.scrollIntoView({ block: "nearest", inline: "center" });
}

/** The cell's row from top to bottom, since a wide table does not fit the panel. */
function record(cell) {
  const headings = [...(cell.closest("table").tHead?.rows[0].cells ?? [])];
  const pairs = headings.map((heading, n) => [heading, cell.parentElement.cells[n]]).filter(([, each]) => !["–", ""].includes(each.textContent));
  return h("dl", pairs.map(([heading, each]) => h(each === cell ? "div.target" : "div", h("dt", heading.textContent.replace("#", "row")), h("dd", each.textContent))));
}

export function closeEvidence() {
  document.querySelector(".drawer")?.remove();
  opener?.focus();
  opener = null;
}
