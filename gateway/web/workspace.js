// A trace, or a session about one: its timeline, findings and conversation, with SQL and the trajectory beside them.

import { AGENT, get, json, may, post } from "./api.js";
import { composer } from "./composer.js";
import { button, bytes, confirmed, empty, fill, h, loading } from "./dom.js";
import { result } from "./result.js";
import { sqlConsole } from "./sql.js";
import { timeline } from "./timeline.js";
import { trajectory } from "./trajectory.js";
import { turn } from "./turn.js";

export function workspace(kind, id, tab = "", signal) {
  const view = loading("Loading", async () => {
    const session = kind === "session" ? await get(`${AGENT}/${id}/status`, signal) : null;
    // A session outlasts its trace.
    const gone = (error) => (session && error.status === 404 ? {} : Promise.reject(error));
    const { trace } = await get(`api/traces/${session?.traceId ?? id}`, signal).catch(gone);
    const name = trace?.filename ?? session.traceName;
    document.title = `${name} · SmartPerfetto Gateway`;

    const tabs = [["", "Analysis"], trace && may("analyst") && ["sql", "SQL"], session && ["trajectory", "Trajectory"]];
    const link = ([path, label]) => h("a", { href: `#/${kind}/${id}/${path}`, "aria-current": path === tab && "page" }, label);
    const remove = async () => (await json("DELETE", `${AGENT}/${id}`), (location.hash = "#/"));
    const top = h(
      "header.top",
      h("h1.name", { title: name }, name),
      h("span.quiet", trace ? bytes(trace.size) : "deleted"),
      session?.private && h("span.tag", "private"),
      h("div.tabs", tabs.filter(Boolean).map(link)),
      session && trace && may("analyst") && h("a.button", { href: `#/trace/${trace.id}` }, "New session"),
      session && may("analyst") && button("Delete", () => confirmed("Delete this session, with its log and reports?", "Delete session", remove), ".plain-button"),
    );
    if (tab === "sql" && trace) return [top, h("div.body", sqlConsole(trace, signal))];
    if (tab === "trajectory" && session) return [top, h("div.body", trajectory(id, signal))];
    return [top, await analysis(trace, session, signal)];
  });
  view.className = "workspace";
  return view;
}

async function analysis(trace, session, signal) {
  const column = h("div.column");
  const body = h("div.body", column);
  const turns = session ? await allTurns(session, signal) : [];
  const asking = trace && may("analyst") && session?.kind !== "tools" ? await composer(trace, session, turns.at(-1), ask, signal) : null;

  async function ask(question) {
    const run = await post(`${AGENT}/analyze`, { traceId: trace.id, sessionId: session?.sessionId, ...question });
    if (!session) return void (location.hash = `#/session/${run.sessionId}`);
    session.referenceTraceId ??= question.referenceTraceId;
    for (const earlier of column.querySelectorAll(".turn")) earlier.fold();
    const asked = (await get(`${AGENT}/${run.sessionId}/turns/${run.runId}`, signal)).turn;
    show({ ...asked, providerSnapshotChanged: run.providerSnapshotChanged }, true).scrollIntoView();
  }

  function show(run, folded) {
    const element = turn(session.sessionId, run, trace, folded, signal);
    column.append(element);
    if (!element.drawn) asking?.during(element.ended, () => post(`${AGENT}/${session.sessionId}/cancel`, { runId: run.runId }));
    dispatchEvent(new Event("sessions"));
    return element;
  }

  fill(column, trace && timeline(trace, asking?.narrow, signal));
  if (!session) column.append(loading("Measuring the trace", () => result(`api/traces/${trace.id}/findings/html`, trace, signal)));
  else if (!turns.length) column.append(empty("An outside agent called tools in this session. Its trajectory lists them."));
  const shown = turns.map((run) => show(run, turns.length > 1));
  if (shown.length > 1) Promise.all(shown.map((each) => each.drawn)).then(() => shown.at(-1).scrollIntoView());
  return [body, asking?.element];
}

async function allTurns(session, signal) {
  const turns = [];
  while (turns.length < session.turnCount) {
    turns.push(...(await get(`${AGENT}/${session.sessionId}/turns?offset=${turns.length}`, signal)).turns);
  }
  return turns;
}
