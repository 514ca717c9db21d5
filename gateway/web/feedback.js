// Rating an answer, and turning what went wrong into a draft issue that the user may choose to submit.

import { AGENT, post } from "./api.js";
import { button, check, dialog, field, fill, form, h, submit } from "./dom.js";

export function feedback(sessionId, runId, answered) {
  const call = (path, body) => post(`${AGENT}/${sessionId}/${path}`, { runId, ...body });
  const praise = async () => (await call("feedback", { rating: "positive" }), fill(helpful, "Marked helpful"));
  const helpful = button("Helpful", praise, ".plain-button");
  return [answered && helpful, button("Report a problem", () => triage(call), ".plain-button")];
}

function triage(call) {
  const stage = h("div.stack");
  const next = (...content) => fill(stage, content).querySelector("textarea, input, a, button")?.focus();

  async function review({ comment }) {
    await call("feedback", { rating: "negative", comment });
    const { status } = await call("external-issue/opportunity");
    if (status !== "available") {
      const why = status === "disabled" ? "A private session gives no public draft." : "Nothing in the run calls for an issue.";
      return next(h("p", `Your feedback is stored. ${why}`));
    }
    const made = await call("external-issue/review");
    const source = made.source === "agent"
      ? h("p.quiet", `Reviewed by the run's own model, ${made.model}, from redacted signals alone.`)
      : h("p.caution.warning", `No model reviewed this: these candidates come from fixed rules. ${made.fallbackDetail ?? made.fallbackReason}`);
    next(source, made.candidates.map((candidate, n) => choice(made, candidate, n === 0)));
  }

  function choice(review, candidate, open) {
    const write = async (values) => {
      const answers = candidate.userQuestions.map((_, n) => values[n]);
      const body = { review, candidateId: candidate.candidateId, answers, sensitiveDataReviewed: true, securitySensitive: Boolean(values.security) };
      next(draft(await call("external-issue/draft", body)));
    };
    const details = form(
      ".stack",
      write,
      h("p", candidate.agentAssessment),
      candidate.decision !== "not_reportable" && [
        candidate.userQuestions.map((question, n) => field(question, h("input", { name: n, required: true }))),
        check("What I wrote holds nothing confidential", { required: true }),
        check("This may be a security problem", { name: "security" }),
        h("p", submit("Draft an issue")),
      ],
    );
    const summary = h("summary", h("b", candidate.title), " ", h("span.tag", candidate.decision.replaceAll("_", " ")));
    return h("details.card.candidate", { name: "candidate", open }, summary, details);
  }

  const comment = h("textarea", { name: "comment", rows: 3 });
  fill(stage, form(".stack", review, field("What was wrong?", comment), h("p", submit("Send feedback"))));
  dialog("Report a problem", stage);
}

function draft({ title, body, githubUrl }) {
  const link = /^https?:\/\//.test(githubUrl) && h("a.button.primary", { href: githubUrl, target: "_blank", rel: "noreferrer" }, "Open on GitHub");
  const note = link ? "Nothing has been submitted. Read the draft, then submit it yourself." : "Nothing has been submitted. The operator has named no tracker, so copy the draft.";
  return [h("h3", title), h("pre.wrap", { tabIndex: 0 }, body), h("p.quiet", note), link && h("p", link)];
}
