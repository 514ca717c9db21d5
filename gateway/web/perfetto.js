// Opens a trace in the Perfetto UI that the operator named. The bytes go from this tab to that one, by postMessage.

import { me, request } from "./api.js";

const PATIENCE_MS = 30_000;

export async function openInPerfetto(trace, start, end) {
  const url = new URL(me.perfettoUiUrl);
  url.searchParams.set("visStart", start);
  url.searchParams.set("visEnd", end);
  const tab = open(url);
  if (!tab) throw new Error("The browser blocked the new tab. Allow pop-ups for this page.");
  const file = request("GET", `api/traces/${trace.id}/file`).then((reply) => reply.arrayBuffer());
  const [buffer] = await Promise.all([file, ready(tab, url.origin)]);
  tab.postMessage({ perfetto: { buffer, title: trace.filename } }, url.origin, [buffer]);
}

/** Messages to a tab that is still loading are lost, so ask until it answers. */
function ready(tab, origin) {
  const done = new AbortController();
  const pinging = setInterval(() => tab.postMessage("PING", "*"), 100);
  return new Promise((resolve, reject) => {
    const answered = (event) => event.source === tab && event.origin === origin && event.data === "PONG" && resolve();
    addEventListener("message", answered, { signal: done.signal });
    setTimeout(() => reject(new Error(`The Perfetto UI at ${origin} did not answer.`)), PATIENCE_MS);
  }).finally(() => (clearInterval(pinging), done.abort()));
}
