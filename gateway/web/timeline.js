// What happened in the trace, one lane a kind of scene. Choosing a scene narrows the next question to it.

import { get } from "./api.js";
import { duration, h, loading } from "./dom.js";

const TONES = { jank_region: "late", anr: "late", idle: "quiet", screen_off: "quiet", scroll: "run", tap: "other" };

export function timeline(trace, narrow, signal) {
  return loading("Reading the timeline", async () => {
    const { scenes } = await get(`api/traces/${trace.id}/scenes`, signal);
    if (!scenes.length) return null;
    // Timestamps can pass 2**53, so subtract before they become numbers.
    const origin = scenes.map((scene) => BigInt(scene.startTs)).reduce((a, b) => (a < b ? a : b));
    const ms = (ts) => Number(BigInt(ts) - origin) / 1e6;
    const span = Math.max(1, ...scenes.map((scene) => ms(scene.endTs)));

    function mark(scene) {
      const label = `the ${name(scene.type)} at ${duration(ms(scene.startTs))}`;
      const title = [name(scene.type), duration(scene.durationMs), `at ${duration(ms(scene.startTs))}`, scene.appPackage].filter(Boolean).join(" · ");
      const onclick = () => scene.startTs !== scene.endTs && narrow?.(scene, label);
      const element = h(`button.${TONES[scene.type] ?? "plain"}`, { type: "button", title, "aria-label": title, tabIndex: -1, onclick });
      element.style.left = `${(100 * ms(scene.startTs)) / span}%`;
      element.style.width = `${(100 * scene.durationMs) / span}%`;
      if (scene.durationMs / span > 0.07) element.append(duration(scene.durationMs));
      return element;
    }

    const lanes = [...Map.groupBy(scenes, (scene) => scene.type)].map(([type, each]) => [h("span", name(type)), lane(each.map(mark))]);
    const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(span / 6))).find((n) => n >= span / 6);
    const axis = h("div.axis");
    for (let at = 0; at < span * 0.92; at += step) {
      axis.appendChild(h("span", at ? duration(at) : "0")).style.left = `${(100 * at) / span}%`;
    }
    const heading = h("div.heading", h("h2", "Timeline"), narrow && h("span.quiet", "Choose a scene to ask about it alone"));
    return h("section.card.timeline", heading, h("div.lanes", lanes, h("span"), axis));
  });
}

const name = (type) => (type === "anr" ? "ANR" : type.replaceAll("_", " "));

/** One stop for the Tab key; the arrow keys move along it. */
function lane(marks) {
  marks[0].tabIndex = 0;
  const onkeydown = ({ key, target }) => ({ ArrowLeft: target.previousSibling, ArrowRight: target.nextSibling })[key]?.focus();
  return h("div.lane", { onkeydown }, marks);
}
