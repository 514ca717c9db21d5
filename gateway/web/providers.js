// The tenant's model providers. A stored secret never comes back: its mask, sent again, leaves it as it is.

import { get, json, may, me, post, signIn } from "./api.js";
import { button, confirmed, dialog, duration, empty, field, fill, form, h, problem, select, submit, table } from "./dom.js";

const PATH = "api/v1/providers";

export async function providers(reload) {
  const [listed, { templates }] = await Promise.all([get(PATH), get(`${PATH}/templates`), signIn()]);
  const tested = h("div", { "aria-live": "polite" });
  const test = (id, name) => async () => {
    const { result } = await post(`${PATH}/${id}/test`);
    const failure = () => problem({ ...result, message: `${name} failed at the step “${result.step}”: ${result.error}` });
    fill(tested, result.success ? h("p.caution", `${name} answered in ${duration(result.latencyMs)}.`) : failure());
  };
  const actions = (provider, { id, name, isActive } = provider) => [
    button(isActive ? "Deactivate" : "Activate", () => post(`${PATH}/${isActive ? "deactivate" : `${id}/activate`}`).then(reload), ".plain-button"),
    button("Test", test(id, name), ".plain-button"),
    button("Edit", () => edit(templates, provider, reload), ".plain-button"),
    button("Delete", () => confirmed(`Delete ${name}? Sessions that are pinned to it cannot go on.`, "Delete provider", () => json("DELETE", `${PATH}/${id}`).then(reload)), ".plain-button"),
  ];
  const rows = listed.providers.map((each) => [
    [each.name, " ", each.isActive && h("span.tag", "active")],
    each.models.primary,
    each.effective.runtime,
    each.effective.origin,
    may("admin") && actions(each),
  ]);
  const engine = me.aiEngine;
  const inUse = engine.configured
    ? [h("b", engine.model), ` on ${engine.runtime}, from ${engine.activeProvider?.name ?? "the gateway's environment"}`]
    : [h("b", "No model."), " Answers are the findings of the built-in analysis. ", h("span.quiet", engine.advice)];
  const buttons = may("admin") && [
    engine.configured && !engine.activeProvider && button("Test", test("environment", engine.model)),
    button("Add provider", () => edit(templates, null, reload), ".primary"),
  ];
  return [
    h("div.card.row", h("div.grow", h("h2", "New sessions use"), h("p", inUse)), buttons),
    tested,
    rows.length ? h("div.card.list", table(["Name", "Model", "Runtime", "Origin", "#"], rows)) : empty("No providers are stored for this tenant."),
  ];
}

function edit(templates, provider, reload) {
  const details = h("div.stack");
  const type = select({ name: "type", value: provider?.type, disabled: Boolean(provider), onchange: show }, templates.map((each) => [each.type, each.name]));
  const choices = { agentRuntime: me.runtimes.filter((each) => each.allowed).map((each) => each.runtime), openaiProtocol: [["", "default"], "responses", "chat_completions"] };
  const template = () => templates.find((each) => each.type === type.value);

  function control(name) {
    const value = provider?.connection[name];
    const secret = /Key$|Token$|Json$/.test(name);
    return choices[name] ? select({ name, value }, choices[name]) : h("input", { name, value, type: secret ? "password" : "text", autocomplete: "off" });
  }

  function show() {
    const { name, models, fields } = template();
    const label = (key) => key.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`).replace(/\b(api|url|aws|gcp|id|json)\b|^./g, (word) => word.toUpperCase());
    fill(
      details,
      field("Name", h("input", { name: "name", required: true, value: provider?.name ?? name })),
      fields.map((key) => field(label(key), control(key))),
      field("Model", h("input", { name: "primary", required: true, value: provider?.models.primary ?? models?.primary })),
      field("Light model, for routing (optional)", h("input", { name: "light", value: provider ? provider.models.light : models?.light })),
    );
  }

  async function save(values) {
    const connection = Object.fromEntries(template().fields.map((key) => [key, values[key].trim() || null]));
    const body = { name: values.name, type: type.value, models: { primary: values.primary, light: values.light || null }, connection };
    await json(provider ? "PATCH" : "POST", provider ? `${PATH}/${provider.id}` : PATH, { body });
    box.close();
    await reload();
  }

  show();
  const box = dialog(provider ? "Edit provider" : "Add provider", form(".stack", save, field("Type", type), details, h("p", submit("Save"))));
}
