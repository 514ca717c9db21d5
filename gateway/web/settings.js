// The tenant's keys, private sources and usage. Providers are in providers.js.

import { get, json, may, me, post, upload } from "./api.js";
import { button, bytes, check, confirmed, count, dialog, empty, field, form, h, loading, select, submit, table, when } from "./dom.js";
import { providers } from "./providers.js";

export function settings(tab = "providers") {
  const views = { providers: ["Providers", providers], sources: ["Private sources", sources], usage: ["Usage", usage] };
  if (may("admin")) views.keys = ["Keys", keys];
  const shown = Object.hasOwn(views, tab) ? tab : "providers";
  const tabs = Object.entries(views).map(([path, [label]]) => h("a", { href: `#/settings/${path}`, "aria-current": path === shown && "page" }, label));
  return [h("header.top", h("h1", "Settings"), h("div.tabs", tabs)), h("div.body", h("div.column", loading("Loading", views[shown][1])))];
}

async function keys(reload) {
  const state = (key) => (key.revokedAt ? "revoked" : !key.expiresAt ? "never" : new Date(key.expiresAt) < new Date() ? "expired" : when(key.expiresAt));
  const revoke = (key) => confirmed(`Revoke ${key.name}? It stops working at once.`, "Revoke key", () => json("DELETE", `api/keys/${key.id}`).then(reload));
  const rows = (await get("api/keys")).keys.map((key) => [key.name, key.role, when(key.createdAt), state(key), !key.revokedAt && button("Revoke", () => revoke(key), ".plain-button")]);

  async function create({ name, role, days }) {
    const { secret } = await post("api/keys", { name, role, expiresInDays: days ? Number(days) : null });
    await reload();
    const shown = h("input", { value: secret, readOnly: true, "aria-label": "New key", onfocus: () => shown.select() });
    dialog(`The key for ${name}`, h("div.stack", shown, h("p.quiet", "Copy it now. Only its hash is stored, so it cannot be shown again.")));
  }
  return [
    form(
      ".card.row.fields",
      create,
      field("Name", h("input", { name: "name", required: true, maxLength: 100, placeholder: "Who or what will use it" })),
      field("Role", select({ name: "role", value: "analyst" }, ["viewer", "analyst", "admin"])),
      field("Expires in days", h("input", { name: "days", type: "number", min: 1, placeholder: "never" })),
      submit("Create key"),
    ),
    rows.length ? h("div.card.list", table(["Name", "Role", "Created", "Expires", "#"], rows)) : empty("No keys have been made for this tenant."),
  ];
}

async function sources(reload) {
  const path = (source) => `api/sources/${source.id}`;
  const consent = (source) => () => json("PATCH", path(source), { body: { sendToProvider: !source.sendToProvider } }).then(reload);
  const revoke = (source) => confirmed(`Revoke ${source.name}? Its index is destroyed.`, "Revoke source", () => json("DELETE", path(source)).then(reload));
  const rows = (await get("api/sources")).sources.map((source) => [
    source.name,
    source.kind,
    source.sendToProvider ? "text and locations" : "locations only",
    count(source.files),
    may("admin") && [button(source.sendToProvider ? "Withhold text" : "Allow text", consent(source), ".plain-button"), button("Revoke", () => revoke(source), ".plain-button")],
  ]);
  const add = ({ file, kind, send }) => upload(`api/sources/upload?kind=${kind}&sendToProvider=${Boolean(send)}`, file, () => {}).then(reload);
  return [
    may("admin") && form(
      ".card.row.fields",
      add,
      field("Archive (zip or tar)", h("input", { name: "file", type: "file", required: true })),
      field("Kind", select({ name: "kind" }, ["codebase", "documents"])),
      check("A provider may see its text", { name: "send" }),
      submit("Add source"),
    ),
    rows.length
      ? h("div.card.list", table(["Name", "Kind", "A provider may see", "Files#", "#"], rows))
      : empty("No private sources. With an app's code, findings point at files and lines."),
  ];
}

async function usage() {
  const { storedBytes, tokensToday, runningRuns, queuedRuns, limits, days } = await get("api/usage");
  const gauge = (label, value, max, format) =>
    h("div.card", h("small", label), h("b", format(value)), h("small", `of ${format(max)}`), h("progress", { value, max: max || 1, "aria-label": label }));
  const rows = days.map((day) => [day.day, count(day.inputTokens), count(day.cachedTokens), count(day.outputTokens)]);
  return [
    h(
      "div.figures",
      gauge("Model tokens today", tokensToday, limits.tokens_per_day, count),
      gauge("Storage", storedBytes, limits.storage_mb * 2 ** 20, bytes),
      gauge("Running", runningRuns, limits.concurrent_runs, count),
      gauge("Queued", queuedRuns, limits.queued_runs, count),
    ),
    rows.length ? h("div.card.list", table(["Day (UTC)", "Input tokens#", "Of which cached#", "Output tokens#"], rows)) : empty("No model has been called yet."),
    h("p.quiet", `Tenant ${me.tenant} · policy ${me.policy} · sandbox ${me.sandbox} · gateway ${me.version}`),
  ];
}
