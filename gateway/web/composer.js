// Where a question is asked, with its mode, provider, reference trace, private sources and time range.

import { get, me } from "./api.js";
import { button, check, dialog, fill, form, h, select, submit } from "./dom.js";
import { dropZone } from "./home.js";

const UPLOAD = "upload";
const DEFAULT_QUESTION = "Why is this slow?";

/** `last` is the session's latest turn, whose choices carry over. */
export async function composer(trace, session, last, ask, signal) {
  const [{ traces }, { providers }, { sources }] = await Promise.all(
    ["api/traces?limit=200", "api/v1/providers", "api/sources"].map((path) => get(path, signal)),
  );
  const earlier = last?.options ?? {};
  const text = h("textarea", { name: "query", rows: 1, maxLength: 8000, "aria-label": "Question", required: Boolean(session) });
  text.placeholder = session ? "Ask a follow-up" : DEFAULT_QUESTION;
  text.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (send.isConnected) element.requestSubmit();
  };
  const send = submit("Ask");
  const action = h("div", send);
  const range = h("span");
  let selection = null;

  const usual = me.aiEngine.configured ? me.aiEngine.model : "no model";
  const models = [["", usual], ...providers.filter((each) => !each.isActive).map((each) => [each.id, each.name])];
  if (me.aiEngine.configured) models.push(["none", "no model"]);
  const reference = referenceChoice(traces.filter((each) => each.id !== trace.id), session?.referenceTraceId);
  const chosen = [...(earlier.codebaseIds ?? []), ...(earlier.knowledgeSourceIds ?? [])];
  const boxes = sources.map((each) => check(each.name, { name: each.kind, value: each.id, checked: chosen.includes(each.id) }));
  const sendText = check("Let the provider see their text, not only locations", { name: "sendText", checked: earlier.codeAwareMode === "provider_send" });
  const option = (label, control) => h("label", h("span", label), Object.assign(control, { ariaLabel: label }));

  const element = form(
    ".composer",
    async (values) => {
      const ticked = [...element.querySelectorAll("[type=checkbox][value]:checked")];
      await ask({
        query: values.query.trim() || DEFAULT_QUESTION,
        providerId: values.provider || null,
        referenceTraceId: values.reference || null,
        selectionContext: selection,
        options: {
          analysisMode: values.mode,
          packageName: values.package.trim() || null,
          codebaseIds: ticked.filter((box) => box.name === "codebase").map((box) => box.value),
          knowledgeSourceIds: ticked.filter((box) => box.name !== "codebase").map((box) => box.value),
          codeAwareMode: values.sendText ? "provider_send" : "metadata_only",
        },
      });
      text.value = "";
      reference.disabled = Boolean(reference.value);
      narrow(null);
    },
    h("div.question", text, action),
    h(
      "div.options",
      option("Mode", select({ name: "mode", value: earlier.analysisMode ?? "auto" }, ["auto", "fast", "full"])),
      !session && option("Model", select({ name: "provider" }, models)),
      option("Compare with", reference),
      option("Package", h("input", { name: "package", placeholder: "any", value: earlier.packageName ?? "" })),
      sources.length > 0 && h("details.sources", h("summary", "Private sources"), h("div.card.stack", boxes, sendText, h("p.quiet", "Using one makes the rest of the session private."))),
      range,
      !session && !me.aiEngine.configured && h("a.aside", { href: "#/settings" }, "Add a model"),
    ),
  );

  function narrow(scene, label) {
    selection = scene && { kind: "area", startNs: scene.startTs, endNs: scene.endTs };
    fill(range, scene && button(`Only ${label} ✕`, () => narrow(null), ".chip"));
    text.focus();
  }

  async function during(ended, cancel) {
    const stop = button("Cancel", cancel);
    fill(action, stop);
    await ended;
    if (stop.parentNode) fill(action, send);
  }

  requestAnimationFrame(() => document.activeElement.closest("input, dialog") || text.focus());
  return { element, narrow, during };
}

/** A session keeps its reference, so once it has one the choice is only shown. */
function referenceChoice(traces, pinned) {
  const options = [["", "nothing"], ...traces.map((each) => [each.id, each.filename]), [UPLOAD, "Upload a trace…"]];
  if (pinned && !traces.some((each) => each.id === pinned)) options.push([pinned, "its reference"]);
  const choice = select({ name: "reference", value: pinned ?? "", disabled: Boolean(pinned) }, options);
  choice.onchange = () => {
    if (choice.value !== UPLOAD) return;
    choice.value = "";
    const box = dialog("Reference trace", dropZone((trace) => {
      choice.add(h("option", { value: trace.id, selected: true }, trace.filename), 1);
      box.close();
    }));
  };
  return choice;
}
