// The first view: a place to drop a trace, and the traces that are stored.

import { get, json, may, upload } from "./api.js";
import { button, bytes, confirmed, empty, fill, h, loading, problem, table, when } from "./dom.js";

export function home(signal) {
  const open = (trace) => (location.hash = `#/trace/${trace.id}`);
  return [h("header.top", h("h1", "Traces")), h("div.body", h("div.column", may("analyst") && dropZone(open), stored(signal)))];
}

/** An upload goes on if the user leaves the view; `done` is then not called. */
export function dropZone(done) {
  const status = h("div.stack", { "aria-live": "polite" });
  const input = h("input.unseen", { type: "file", "aria-label": "Trace file", onchange: () => send(input.files[0]) });
  const formats = "Perfetto, systrace or Chrome traces, perf and pprof profiles, ART heap dumps; plain or compressed.";
  const zone = h("label.drop", input, h("b", "Drop a trace here, or ", h("u", "choose a file")), h("span.quiet", formats));
  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => (zone.classList.remove("over"), send(event.dataTransfer.files[0]));

  async function send(file) {
    if (!file) return;
    const stop = new AbortController();
    const [bar, text] = [h("progress", { value: 0, "aria-label": "Upload" }), h("span.quiet")];
    const cancel = button("Cancel", () => stop.abort(), ".plain-button");
    fill(status, h("div.card.upload", h("b.name", file.name), text, cancel, bar));
    zone.hidden = true;
    const progress = (share) => {
      share < 1 ? (bar.value = share) : bar.removeAttribute("value");
      fill(text, share < 1 ? `${bytes(share * file.size)} of ${bytes(file.size)}` : "Parsing");
    };
    try {
      const { trace } = await upload("api/traces/upload", file, progress, stop.signal);
      if (status.isConnected) done(trace);
    } catch (error) {
      fill(status, error.name !== "AbortError" && problem(error));
    }
    zone.hidden = false;
    input.value = "";
  }
  return h("div.stack", zone, status);
}

function stored(signal) {
  const traces = [];
  let cursor = "";
  const box = loading("Loading traces", async (reload) => {
    const page = await get(`api/traces${cursor && `?cursor=${cursor}`}`, signal);
    if (!cursor) traces.length = 0;
    traces.push(...page.traces);
    const remove = (trace) => async () => (await json("DELETE", `api/traces/${trace.id}`), (cursor = ""), reload());
    const rows = traces.map((trace) => [
      h("a", { href: `#/trace/${trace.id}` }, trace.filename),
      bytes(trace.size),
      when(trace.uploadedAt),
      may("analyst") && button("Delete", () => confirmed(`Delete ${trace.filename}? Its sessions and reports stay.`, "Delete trace", remove(trace)), ".plain-button"),
    ]);
    if (!rows.length) return empty("No traces yet. A trace is encrypted as it arrives, and parsed only inside a sandbox.");
    return [h("div.card.list", table(["Trace", "Size#", "Uploaded#", "#"], rows)), page.nextCursor && h("p", button("Show older", () => ((cursor = page.nextCursor), reload())))];
  });
  return box;
}
