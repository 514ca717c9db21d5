"""The claim check: each number of an answer is compared with the evidence cited for it. No model takes part.

These are its verdicts. The work starts in check.py, which is imported late because its patterns are slow to compile.
"""

from typing import Literal

from gateway.model import Model

Status = Literal["verified", "agent_query", "advice", "mismatch", "uncited"]


class CellRef(Model, frozen=True):
    evidence_ref_id: str
    row: int | None = None
    column: str | None = None


class Claim(Model):
    """One number. `start` and `end` count the code points of the answer."""

    text: str
    start: int
    end: int
    status: Status
    #: What it matched; for a mismatch, the closest of the values cited.
    cells: list[CellRef] = []
    formula: str | None = None
    evidence_value: str | None = None
    #: What is wrong with its citation, if anything.
    reason: str | None = None

    @property
    def unsupported(self) -> bool:
        return self.status in ("mismatch", "uncited")


class ClaimVerification(Model):
    status: Literal["passed", "failed", "not_checked"]
    checked_claim_count: int
    verified_claim_count: int
    unsupported_claim_count: int
    claim_results: list[Claim]
