"""The claim check: each number of an answer is compared with the evidence cited for it. No model takes part."""

from gateway.analysis.claims.check import Claim, ClaimVerification, check_claims, match_row
from gateway.analysis.claims.citations import find_citations

__all__ = ["Claim", "ClaimVerification", "check_claims", "find_citations", "match_row"]
