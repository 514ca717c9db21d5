// A session's log, step by step: what the model saw, what it called, what was allowed, and what it cost.

import { AGENT, get } from "./api.js";
import { button, count, duration, empty, fill, h, loading, select, table } from "./dom.js";

const TOTALS = {
  modelCalls: "Model calls",
  toolCalls: "Tool calls",
  inputTokens: "Input tokens",
  cachedTokens: "Of which cached",
  outputTokens: "Output tokens",
  denials: "Denied",
  failures: "Failed",
};
const tool = (name) => name.split("__").at(-1);
const SUMMARIES = {
  run_started: (data) => data.query,
  progress: (data) => data.message,
  evidence: (data) => `${data.evidence.meta.evidenceRefId}: ${data.evidence.display.title}`,
  findings: (data) => `${data.findings.length} in the scene ${data.scene}`,
  model_request: (data) => `${data.model}, for ${data.purpose}`,
  model_response: ({ usage, durationMs, stopReason }) =>
    `${count(usage.inputTokens)} in, ${count(usage.cachedTokens)} cached, ${count(usage.outputTokens)} out · ${duration(durationMs)} · ${stopReason}`,
  agent_task_dispatched: (data) => `${tool(data.toolName)} ${JSON.stringify(data.args ?? "")}`,
  agent_response: (data) => data.result,
  permission: (data) => `${data.decision} ${tool(data.subject)}: ${data.reason}`,
  thought: (data) => data.thought,
  conclusion: (data) => data.conclusion,
  error: (data) => `${data.code}: ${data.message}`,
  sealed: () => "Part of a private run, and no longer readable",
};

export function trajectory(sessionId, signal) {
  const filters = { type: "", windowSeconds: "60" };
  const types = new Set();
  const view = loading("Loading the trajectory", async (reload) => {
    const path = `${AGENT}/${sessionId}/trajectory?windowSeconds=${filters.windowSeconds}${filters.type && `&type=${filters.type}`}`;
    const first = await get(path, signal);
    for (const step of first.steps) types.add(step.type);
    const list = h("div.card.log");
    const add = (page) => {
      const more = page.nextAfter && button("Show more", async () => (add(await get(`${path}&after=${page.nextAfter}`, signal)), more.remove()));
      list.append(...page.steps.map(entry), more || "");
    };
    add(first);
    const choice = (name, label, options) => {
      const onchange = async ({ target }) => ((filters[name] = target.value), await reload(), view.querySelector(`[name=${name}]`).focus());
      return select({ name, "aria-label": label, value: filters[name], onchange }, options);
    };
    const names = Object.keys(TOTALS);
    const windows = first.windows.map((each) => [new Date(each.start).toLocaleString(), ...names.map((name) => count(each[name]))]);
    return [
      h("div.figures", names.map((name) => h("div.card", h("small", TOTALS[name]), h("b", count(first.totals[name]))))),
      h("p.row", choice("type", "Type of step", [["", "All steps"], ...types]), choice("windowSeconds", "Window", [["10", "Totals by 10 s"], ["60", "Totals by minute"], ["3600", "Totals by hour"]])),
      h("div.card.list", table(["From", ...names.map((name) => `${TOTALS[name]}#`)], windows)),
      first.steps.length ? list : empty("No steps yet."),
    ];
  });
  return h("div.column.wide", view);
}

function entry({ seq, type, at, data }) {
  const failed = type === "error" || data.isError || data.decision === "deny";
  const summary = h("summary", h("span.quiet", seq), h("time.quiet", at.slice(11, 23)), h("b", type), h("span.name", SUMMARIES[type]?.(data)?.slice(0, 300)));
  // A request can be large, so it is laid out only when opened.
  const ontoggle = () => element.open && fill(element, summary, h("pre.wrap", { tabIndex: 0 }, JSON.stringify(data, null, 2))) && summary.focus();
  const element = h(failed ? "details.step.failed" : "details.step", { ontoggle }, summary);
  return element;
}
