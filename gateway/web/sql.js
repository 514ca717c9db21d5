// The user's own SQL, on an engine that serves their key alone.

import { post } from "./api.js";
import { button, count, duration, empty, fill, form, h, submit, table, waiting } from "./dom.js";

const STARTER = "SELECT name, count(*) AS calls, sum(dur) / 1e6 AS total_ms\nFROM slice\nWHERE dur > 0\nGROUP BY name\nORDER BY total_ms DESC\nLIMIT 20";

export function sqlConsole(trace, signal) {
  const stored = `sql ${trace.id}`;
  const text = h("textarea.sql", { name: "sql", required: true, spellcheck: false, "aria-label": "SQL", value: sessionStorage.getItem(stored) ?? STARTER });
  text.oninput = () => sessionStorage.setItem(stored, text.value);
  text.onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && editor.requestSubmit();
  const output = h("div.stack", empty("PerfettoSQL. Modules of the standard library are included for you."));

  async function run({ sql }) {
    const stop = new AbortController();
    const began = performance.now();
    fill(output, waiting("Running"), h("p", button("Stop", () => stop.abort())));
    const reply = await post(`api/traces/${trace.id}/query`, { sql }, AbortSignal.any([signal, stop.signal])).finally(() => fill(output));
    const { columns, rows, truncated } = reply;
    const headings = columns.map((name, n) => (rows.some((row) => typeof row[n] === "number") ? `${name}#` : `${name} `));
    const cells = rows.map((row) => row.map((cell) => cell ?? h("span.quiet", "NULL")));
    const size = `${truncated ? "The first " : ""}${count(rows.length)} ${rows.length === 1 ? "row" : "rows"}`;
    fill(output, h("p.quiet", { role: "status" }, `${size} in ${duration(performance.now() - began)}`), columns.length > 0 && h("div.card.list", table(headings, cells)));
  }

  const editor = form(".stack", run, text, h("p.row", submit("Run"), h("span.quiet", h("kbd", "Ctrl"), " ", h("kbd", "Enter"))));
  requestAnimationFrame(() => text.focus());
  return h("div.column.wide", editor, output);
}
