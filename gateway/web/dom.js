// Building the page. Every string becomes a text node, so nothing from a trace or a model can become markup.

/** h("button.primary", {onclick}, "Ask"). Children may be nested arrays; null and false are left out. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  fill(element, children);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-")) value && element.setAttribute(key, value);
    else if (value != null) element[key] = value;
  }
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export function problem({ message, hint, code }) {
  return h("div.problem", { role: "alert" }, h("b", message), hint && h("span", hint), code && h("code", code));
}

export const waiting = (text) => h("p.waiting", { role: "status" }, text);
export const empty = (text) => h("p.empty", text);

/** A box that shows `text` until `work` gives its content, or else why it failed, with a way to try again. */
export function loading(text, work) {
  const box = h("div.stack");
  box.reload = async () => {
    if (!box.children.length) fill(box, waiting(text));
    try {
      fill(box, await work(box.reload));
    } catch (error) {
      if (error.name !== "AbortError") fill(box, problem(error), h("p", button("Try again", box.reload)));
    }
  };
  box.reload();
  return box;
}

export function notify(error) {
  document.querySelector(".toast")?.remove();
  const toast = h("div.toast", problem(error), button("Dismiss", () => toast.remove(), ".plain-button"));
  (document.querySelector("dialog[open]") ?? document.body).append(toast);
}

/** Runs an action once at a time, and shows its failure. */
async function act(element, action, failed = notify) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    if (error.name !== "AbortError") failed(error);
  } finally {
    element.ariaBusy = null;
  }
}

export function button(label, action, classes = "") {
  const element = h(`button${classes}`, { type: "button", onclick: () => act(element, action) }, label);
  return element;
}

/** `action` gets the fields by name. Its failure is shown in the form. */
export function form(classes, action, ...children) {
  const errors = h("div.errors");
  const element = h(`form${classes}`, children, errors);
  element.onsubmit = (event) => {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(element));
    act(element, () => (fill(errors), action(values, element)), (error) => fill(errors, problem(error)));
  };
  return element;
}

export const submit = (label) => h("button.primary", { type: "submit" }, label);
export const field = (label, control) => h("label.field", h("span", label), control);
export const check = (label, properties) => h("label.check", h("input", { type: "checkbox", ...properties }), label);

/** `options` are values, or [value, label] pairs. */
export function select(properties, options) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h("select", properties, pairs.map(([value, label]) => h("option", { value }, label)));
}

/** A heading that ends in "#" is for a column of numbers. */
export function table(headings, rows) {
  const cell = (tag, n, content) => h(headings[n].endsWith("#") ? `${tag}.number` : tag, content);
  const head = h("tr", headings.map((heading, n) => cell("th", n, heading.replace(/#$/, ""))));
  const body = rows.map((row) => h("tr", row.map((content, n) => cell("td", n, content))));
  return h("div.scroll", { tabIndex: 0 }, h("table", h("thead", head), h("tbody", body)));
}

export function dialog(title, ...children) {
  const close = button("Close", () => element.close(), ".plain-button");
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() }, children);
  element.append(h("header", h("h3", title), close)); // last, so that the first field gets the focus
  document.body.append(element);
  element.showModal();
  return element;
}

export function confirmed(question, label, action) {
  const box = dialog(label, form(".stack", async () => (await action(), box.close()), h("p", question), h("p", submit(label))));
}

export function download(blob, name) {
  const url = URL.createObjectURL(blob);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

export const count = (number) => (number ?? 0).toLocaleString("en");
export const duration = (ms) => (ms < 1000 ? `${+ms.toFixed(1)} ms` : `${+(ms / 1000).toFixed(2)} s`);

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(size || 1) / 10));
  return `${+(size / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function when(iso) {
  const date = new Date(iso);
  const today = date.toDateString() === new Date().toDateString();
  const text = date.toLocaleString(undefined, today ? { timeStyle: "short" } : { dateStyle: "medium" });
  return h("time", { dateTime: iso, title: date.toLocaleString() }, text);
}
