"""`smp feedback`: rate an analysis, see what triage makes of it, and get a draft issue."""

import sys
from typing import Annotated, Any, Literal

import typer

from gateway.cli.show import plain
from gateway.cli.terminal import Format, connect, emit, say

app = typer.Typer()


@app.command()
def feedback(
    session: str,
    rating: Literal["positive", "negative"] | None = None,
    comment: Annotated[str, typer.Option(help="What was wrong. Without --rating, it makes the rating negative.")] = "",
    run: Annotated[str | None, typer.Option(help="A run's id. By default, the latest.")] = None,
    candidate: Annotated[str, typer.Option(help="The candidate to draft.")] = "c1",
    answers: Annotated[list[str] | None, typer.Option("--answer", help="One for each of its questions.")] = None,
    reviewed: Annotated[bool, typer.Option("--reviewed", help="You have checked this for private data.")] = False,
    security: Annotated[bool, typer.Option("--security", help="It may be a security problem.")] = False,
    format: Format = "text",
) -> None:
    """Rate an analysis and draft an issue about it. Nothing is submitted."""
    from gateway.client import AGENT, part

    with connect() as client:

        def post(step: str, **body: Any) -> dict[str, Any]:
            return client.request("POST", f"{AGENT}/{part(session)}/{step}", json={"runId": run} | body)

        if rating or comment:
            run = post("feedback", rating=rating or "negative", comment=comment)["runId"]
            say("The rating is saved.")
        found = {"opportunity": post("external-issue/opportunity")}
        run, status = found["opportunity"]["runId"], found["opportunity"]["status"]
        if status != "available":
            say("A private session gives no public draft." if status == "disabled" else "There is nothing to report.")
        elif rating != "positive":
            found["review"] = review = post("external-issue/review")
            say(_described(review))
            if format == "text" and sys.stdin.isatty() and not reviewed:
                candidate, answers, reviewed = _interview(review, candidate, answers)
            if reviewed or security:
                wish = {"candidateId": candidate, "answers": answers or [], "securitySensitive": security}
                found["draft"] = post("external-issue/draft", review=review, sensitiveDataReviewed=reviewed, **wish)
            else:
                say("For a draft, check the above for private data, then add --reviewed and any --answer.")
    draft = found.get("draft")
    emit(format, found, lambda: print(plain(f"# {draft['title']}\n\n{draft['body']}")) if draft else None)
    if draft:
        link = draft["githubUrl"] or "your tracker. For a prefilled link, set SMARTPERFETTO_EXTERNAL_ISSUE_URL."
        say(f"\nNothing was submitted. Read the draft, then submit it at {link}")


def _described(review: dict[str, Any]) -> str:
    lines = [
        f"{signal['signalId']}  {signal['summary']} {', '.join(signal['references'])}" for signal in review["signals"]
    ]
    if review["source"] == "agent":
        lines.append(f"\nReviewed by {review['model']}, the model that made the analysis.")
    else:
        lines.append(f"\nNot reviewed by a model ({review['fallbackReason']}). {review['fallbackDetail']}")
    for each in review["candidates"]:
        lines.append(f"{each['candidateId']}  {each['title']} [{each['decision']}]")
        lines += [f"    {line}" for line in (each["agentAssessment"], *each["userQuestions"]) if line]
    return "\n".join(lines)


def _interview(review: dict[str, Any], chosen: str, answers: list[str] | None) -> tuple[str, list[str] | None, bool]:

    questions = {each["candidateId"]: each["userQuestions"] for each in review["candidates"]}
    if len(questions) > 1:
        chosen = typer.prompt("Candidate", default=chosen, err=True)
    answers = answers or [
        typer.prompt(plain(question), default="", show_default=False, err=True)
        for question in questions.get(chosen, ())
    ]
    return chosen, answers, typer.confirm("Is all of this free of private data?", err=True)
