// One question and its answer: the steps and text as they stream in, and then the checked result.

import { AGENT, events, get, may, request } from "./api.js";
import { button, count, download, duration, fill, h, problem, waiting } from "./dom.js";
import { feedback } from "./feedback.js";
import { result, said } from "./result.js";

/** The element has `fold()`, which leaves only the answer in view, and the promises `ended` and, for a past run, `drawn`. */
export function turn(sessionId, run, trace, folded, signal) {
  const [facts, steps, outcome] = [h("p.facts"), h("div.steps"), h("div.stack")];
  const element = h("article.turn", h("header", h("h3", run.query), facts), steps, outcome);
  const toggle = button("", () => element.fold(!element.classList.contains("folded")), ".plain-button");
  element.fold = (fold = true) => fill(toggle, element.classList.toggle("folded", fold) ? "Show findings and evidence" : "Hide findings and evidence");
  element.fold(folded);

  function describe({ result }) {
    const model = run.model ? [run.model, `provider ${run.provider}`, run.runtime] : ["no model"];
    const cost = result ? [result.modelUsed && `${result.mode} mode`, duration(result.totalDurationMs)] : [];
    const notes = [run.selectionContext && "time range", run.options?.packageName, run.providerSnapshotChanged && "the provider's settings changed"];
    fill(facts, [...model, `sandbox ${run.sandbox}`, `policy ${run.policy}`, ...cost, ...notes].filter(Boolean).map((fact) => h("span", fact)));
  }

  async function finish(ended) {
    describe(ended);
    const rate = may("analyst") && feedback(sessionId, run.runId, ended.status === "completed");
    if (ended.status === "completed") {
      const save = async () => download(await (await request("GET", `api/reports/${run.runId}/export`)).blob(), `report-${run.runId}.html`);
      const sections = await result(`${AGENT}/runs/${run.runId}/html`, trace, signal);
      sections.querySelector(".verdict").append(h("div.actions", toggle, button("Download report", save, ".plain-button"), rate));
      return fill(outcome, sections);
    }
    const why = ended.status === "cancelled" ? h("p.caution", "Cancelled.") : problem({ ...ended, message: ended.error });
    fill(outcome, why, soFar(ended.findings), ended.status !== "cancelled" && h("div.actions", rate));
  }

  async function watch() {
    describe({});
    await follow(run.runId, steps, outcome, signal);
    const made = steps.querySelectorAll(".step").length;
    if (made) fill(steps, h("details", h("summary", made === 1 ? "1 step" : `${count(made)} steps`), [...steps.querySelectorAll(".step")]));
    else fill(steps);
    dispatchEvent(new Event("sessions"));
    await finish((await get(`${AGENT}/${sessionId}/turns/${run.runId}`, signal)).turn);
  }

  const active = ["pending", "running"].includes(run.status);
  element.ended = (active ? watch() : finish(run)).catch((error) => signal.aborted || fill(outcome, problem(error), h("p", button("Reload", () => location.reload()))));
  element.drawn = active ? null : element.ended;
  return element;
}

function soFar(findings = []) {
  const line = (finding) => h("p", h(`span.severity.${finding.severity}`, finding.severity), " ", said(finding.title));
  return findings.length > 0 && h("div.card.found", h("h2", "Found so far, without a model"), findings.slice(0, 4).map(line));
}

async function follow(runId, steps, outcome, signal) {
  const status = waiting("Waiting in the queue");
  const [text, found] = [h("p.draft"), h("div")];
  const draft = h("div.card", { hidden: true }, h("div.heading", h("h2", "Answer"), h("span.quiet", "Numbers are checked when it is complete")), text);
  fill(steps, status);
  fill(outcome, draft, found);
  const calls = new Map();
  let phase = status.textContent;
  let thought, speaking;
  let written = "";

  const step = (label, summary, body) => {
    const element = h("details.step", h("summary", h("b", label), h("span.name", summary)), body);
    following(steps, () => status.before(element));
    return element;
  };
  // What the model says before a tool call or a repair is not its answer.
  const setAside = () => {
    if (!draft.hidden) step("said", written, h("pre.wrap", written));
    written = "";
    draft.hidden = true;
  };

  // A rough reading of the Markdown, once a frame. The gateway renders it properly at the end.
  let frame;
  const redraw = () => {
    frame ??= requestAnimationFrame(() => {
      frame = null;
      following(steps, () => fill(text, said(written.replace(/ ?\[[=\w][^[\]\n#]*#[^[\]\n]*\]|\*\*|^#+ /gm, ""))));
    });
  };

  for await (const { type, data } of events(runId, signal)) {
    if (type !== "thought") thought = null;
    if (type === "progress") {
      phase = data.message;
      setAside();
    } else if (type === "findings") {
      fill(found, soFar(data.findings));
    } else if (type === "thought") {
      thought ??= step("thinking", "", h("pre.wrap"));
      for (const part of thought.querySelectorAll(".name, pre")) part.append(data.thought);
    } else if (type === "agent_task_dispatched") {
      setAside();
      const args = data.args?.sql ?? (data.args && Object.keys(data.args).length ? JSON.stringify(data.args) : "");
      calls.set(data.taskId, step(data.toolName.split("__").at(-1), args, args && h("pre.wrap", args)));
    } else if (type === "agent_response") {
      calls.get(data.taskId)?.append(h("pre", data.result));
      calls.get(data.taskId)?.classList.toggle("failed", Boolean(data.isError));
    } else if (type === "answer_token") {
      if (speaking !== data.turn) setAside();
      speaking = data.turn;
      draft.hidden = false;
      fill(found);
      written += data.token;
      redraw();
    }
    const now = type === "disconnected" ? "Connection lost. Reconnecting" : phase;
    if (status.textContent !== now) fill(status, now);
  }
}

/** Keeps the end in view through a change, unless the reader has scrolled away from it. */
function following(element, change) {
  const scroller = element.closest(".body");
  const atEnd = scroller && scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}
