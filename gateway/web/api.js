// The gateway's HTTP API. The key lives in this tab's session storage, and travels only in a header.

export const AGENT = "api/agent/v1";
const ROLES = ["viewer", "analyst", "admin", "operator"];
const UNREACHABLE = { error: "The gateway does not answer.", hint: "Check the connection, and that it is running." };

/** Who is signed in, and what a new run would use: the reply of the health route. */
export const me = {};
export const may = (role) => ROLES.indexOf(me.role) >= ROLES.indexOf(role);

export const hasKey = () => sessionStorage.getItem("key") !== null;

export async function signIn(key = sessionStorage.getItem("key")) {
  if (!/^[!-~]+$/.test(key)) throw failure({ error: "That is not a key.", hint: "Paste it again, whole." });
  const health = await json("GET", "api/runtime-health", { key });
  sessionStorage.setItem("key", key);
  Object.assign(me, health);
}

export function signOut() {
  sessionStorage.clear();
  location.reload();
}

function failure(body, status = 0) {
  const message = body?.error ?? `The server answered ${status}, but not as the gateway does.`;
  return Object.assign(new Error(message), { hint: body?.hint, code: body?.code, status });
}

export async function request(method, path, { body, signal, headers, key } = {}) {
  const reply = await fetch(path, {
    method,
    signal,
    headers: { Authorization: `Bearer ${key ?? sessionStorage.getItem("key")}`, "Content-Type": "application/json", ...headers },
    body: body && JSON.stringify(body),
  }).catch((error) => Promise.reject(error.name === "AbortError" ? error : failure(UNREACHABLE)));
  if (reply.status === 401 && !key) location.reload(); // revoked or expired: the sign-in form will say which
  if (!reply.ok) throw failure(await reply.json().catch(() => null), reply.status);
  return reply;
}

export const json = async (...settings) => (await request(...settings)).json();
export const get = (path, signal) => json("GET", path, { signal });
export const post = (path, body = {}, signal) => json("POST", path, { body, signal });

/** Only XMLHttpRequest reports how much has been sent. */
export function upload(path, file, progress, signal) {
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    const data = new FormData();
    data.append("file", file);
    xhr.open("POST", path);
    xhr.responseType = "json";
    xhr.setRequestHeader("Authorization", `Bearer ${sessionStorage.getItem("key")}`);
    xhr.upload.onprogress = (event) => progress(event.loaded / event.total);
    xhr.onload = () => (xhr.status === 200 ? resolve(xhr.response) : reject(failure(xhr.response, xhr.status)));
    xhr.onerror = () => reject(failure({ ...UNREACHABLE, hint: "It may be down, or the file may be over its limit." }));
    xhr.onabort = () => reject(signal.reason);
    signal?.addEventListener("abort", () => xhr.abort());
    xhr.send(data);
  });
}

/** A run's events, each once. EventSource cannot send a header, so this reads the stream and reconnects by itself. */
export async function* events(runId, signal) {
  for (let last = 0; ; await new Promise((resolve) => setTimeout(resolve, 1000))) {
    try {
      const reply = await request("GET", `${AGENT}/runs/${runId}/stream`, { signal, headers: { "Last-Event-ID": last } });
      const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
      let rest = "";
      for (let read; !(read = await reader.read()).done; ) {
        const frames = (rest + read.value).split("\n\n");
        rest = frames.pop();
        for (const frame of frames) {
          const [, id, data] = frame.match(/^id: (\d+)\n.*\ndata: ([^]*)$/) ?? [];
          if (!id) continue;
          const event = JSON.parse(data);
          if (event.type === "end") return;
          last = id;
          yield event;
        }
      }
    } catch (error) {
      if (signal.aborted || (error.status >= 400 && error.status < 500 && error.status !== 429)) throw error;
    }
    yield { type: "disconnected" };
  }
}
