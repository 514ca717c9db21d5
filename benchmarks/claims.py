"""Measures the claim check on generated answers: `python -m benchmarks.claims [ANSWERS] [SEED]`.

Each answer is written from random evidence, with the wordings in claims_wordings.txt, and checked twice: as it is, and
with one number made wrong. docs/reports.md has the figures, and what they do not show.
"""

import random
import re
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from gateway.analysis.claims.check import check_claims
from gateway.analysis.evidence import Column, Display, Evidence, Meta, Table

WORDINGS = [
    [wording.strip("\n") for wording in language.split("\n\n") if wording.strip()]
    for language in Path(__file__).with_name("claims_wordings.txt").read_text(encoding="utf-8").split("\n====\n")[1:]
]
NAMES = ["performResume", "Choreographer#doFrame 48213", "Binder:1234_5", "inflate", "pool-3-thread-1", "H264Decode"]
CORRUPTIONS = ("one digit", "scaled", "digits swapped", "decimal point", "wrong unit", "another row")
#: Measured apart: the number is real and in the cited row, but is not the thing that the sentence calls it.
MISLABELLED = "same row, another column"


@dataclass
class Written:
    before: str
    digits: str
    unit: str
    truth: float
    #: What the sentence would say if it took the same column of another row, or another column of the same row.
    other_rows: list[float]
    other_columns: list[float]

    def __str__(self) -> str:
        return self.before + self.digits + self.unit


def make_evidence(rng: random.Random) -> dict[str, Evidence]:
    def ms(low: float, high: float) -> float:
        return round(low * (high / low) ** rng.random(), 1)

    total, frames = ms(120, 4000), rng.randint(200, 9000)
    missed = rng.randint(3, frames // 6)
    parts = sorted((ms(total / 80, total / 4) for _ in range(8)), reverse=True)
    spec = {
        "l": ("startup.summary", "package pid:id total:ms display:ms running:ms sleeping:ms"),
        "c": ("startup.causes", "name dur:ms longest:ms share:% calls:n tid:id"),
        "f": ("scrolling.summary", "layer frames:n missed:n rate:% p50:ms p95:ms worst:ms deadline:ms"),
        "m": ("memory.processes", "name rss:B heap:B objects:n"),
        "q": ("sql.1", "name dur:ns count:n"),
    }
    rows = {
        "l": [["com.example.app", rng.randint(900, 30000), total, *(ms(total / 9, total) for _ in range(3))]],
        "c": [
            [name, dur, ms(dur / 9, dur), round(100 * dur / total, 1), rng.randint(2, 90), rng.randint(900, 30000)]
            for name, dur in zip([*rng.sample(NAMES, 6), "GC", "dlopen"], parts, strict=True)
        ],
        "f": [["Main#0", frames, missed, round(100 * missed / frames, 1), ms(4, 12), ms(14, 40), ms(45, 300), 16.6]],
        "m": [[name, *(int(ms(2e7, 2e9)) for _ in range(2)), rng.randint(1000, 900000)] for name in NAMES],
        "q": [[rng.choice(NAMES), int(ms(2e6, 9e8)), rng.randint(2, 500)] for _ in range(40)],
    }
    evidence = {}
    for key, (ref, written) in spec.items():
        columns = [_column(*each.partition(":")[::2]) for each in written.split()]
        evidence[key] = Evidence(
            meta=Meta(evidence_ref_id=ref, source="agent_sql" if key == "q" else "skill"),
            data=Table.model_validate({"columns": [column.name for column in columns], "rows": rows[key]}),
            display=Display(title=ref, columns=columns),
        )
    return evidence


def _column(name: str, kind: str) -> Column:
    if kind in ("", "id"):
        return Column(name=name, type="id" if kind else "text")
    return Column(name=name, type="number", unit=None if kind == "n" else kind)


def write_number(
    rng: random.Random, value: float, unit: str | None, chinese: bool, bare: bool
) -> tuple[float, Written]:
    """The factor by which the unit changed, and the number in one of the ways that people write it."""
    forms = {
        "ms": [(1, "ms")] * 4 + [(1, "毫秒" if chinese else "milliseconds")] + [(1e-3, "s")] * (value > 500) * 3,
        "ns": [(1e-6, "ms")] * 4 + [(1e-3, "µs"), (1, "ns")],
        "B": [(1, "bytes"), (2**-20, "MB"), (2**-20, "MiB"), (1e-6, "MB"), (2**-10, "KB")],
        "%": [(1, "%")] * 5 + [(1, "%" if chinese else "percent")],
        None: [(1, "")],
    }[unit]
    factor, spelling = (1, "") if bare else rng.choice(forms)
    value *= factor
    places = rng.choice([2, 2, 3] if spelling == "s" else [1, 1, 1, 0]) if value != int(value) else 0
    digits, before = f"{value:{rng.choice([',', ''])}.{places}f}", ""
    if unit and not bare and rng.random() < 0.15:
        before = rng.choice(["约 ", "大约", "~"] if chinese else ["about ", "roughly ", "~", "approximately ", "≈"])
        digits = f"{float(f'{value:.2g}'):,.10g}"
    space = "" if spelling in ("", "%") else " " if len(spelling) > 3 else rng.choice([" ", " ", "", "\u00a0"])
    return factor, Written(before, digits, space + spelling, value, [], [])


def write_answer(rng: random.Random, evidence: dict[str, Evidence]) -> list[str | Written]:
    """In a wording, {c0.dur} is a cell, {c0.dur!} one with no unit, {c0} a citation and {=...} a derived number."""
    chinese = rng.random() < 0.3
    pieces: list[str | Written] = []
    for n, piece in enumerate(re.split(r"\{(.+?)\}", "\n\n".join(rng.sample(WORDINGS[chinese], rng.randint(2, 5))))):
        if n % 2 == 0:
            pieces.append(piece)
        elif piece.startswith("="):
            pieces += _derived(rng, piece[1:], evidence, chinese)
        elif "." not in piece:
            ref = evidence[piece[0]].meta.evidence_ref_id + (f"#{piece[1:]}" if piece[1:] else "")
            pieces.append(rng.choice(["[{}]"] * 6 + ["`[{}]`", "【{}】" if chinese else "({})"]).format(ref))
        else:
            pieces.append(_cell(rng, piece, evidence, chinese))
    return pieces


def _cell(rng: random.Random, slot: str, evidence: dict[str, Evidence], chinese: bool) -> str | Written:
    table, row = evidence[slot[0]], int(slot[1])
    at = table.data.columns.index(slot[3:].rstrip("!"))
    column, cells = table.display.columns[at], table.data.rows[row]
    if column.type == "text":
        return str(cells[at])
    factor, written = write_number(rng, float(cells[at] or 0), column.unit, chinese, slot.endswith("!"))
    if column.type == "id":
        written.digits = str(cells[at])
    written.other_rows = [factor * float(other[at] or 0) for other in table.data.rows if other is not cells]
    written.other_columns = [
        factor * float(cell or 0)
        for other, cell in zip(table.display.columns, cells, strict=True)
        if other is not column and (other.type, other.unit) == (column.type, column.unit)
    ]
    return written


def _derived(rng: random.Random, slot: str, evidence: dict[str, Evidence], chinese: bool) -> list[str | Written]:
    left, sign, right = slot.split()
    a, b = (
        float(evidence[s[0]].data.rows[int(s[1])][evidence[s[0]].data.columns.index(s[3:])] or 0) for s in (left, right)
    )
    value = {"/": 100 * a / b, "+": a + b, "-": abs(a - b)}[sign]
    formula = f" {sign} ".join(f"{evidence[s[0]].meta.evidence_ref_id}#{s[1:]}" for s in (left, right))
    formula += rng.choice(["", "", " * 100"]) if sign == "/" else ""
    return [write_number(rng, value, "%" if sign == "/" else "ms", chinese, False)[1], f" [={formula}]"]


def corrupt(rng: random.Random, written: Written, how: str) -> Written | None:
    """None if this cannot be done to that number, or leaves it a fair rounding of the truth."""
    digits, unit, places = written.digits, written.unit, len(written.digits.partition(".")[2])
    spots = [n for n, character in enumerate(digits) if character.isdigit()]
    value = float(digits.replace(",", ""))
    others = {"another row": written.other_rows, MISLABELLED: written.other_columns}
    if how == "one digit":
        spot = rng.choice(spots)
        digits = digits[:spot] + rng.choice("123456789" if spot == 0 else "0123456789") + digits[spot + 1 :]
    elif how == "digits swapped" and len(spots) > 1:
        a, b = sorted(rng.sample(spots, 2))
        digits = digits[:a] + digits[b] + digits[a + 1 : b] + digits[a] + digits[b + 1 :]
    elif how in ("scaled", "decimal point"):
        factor = rng.choice([0.1, 10]) if how == "decimal point" else rng.uniform(1.05, 2) ** rng.choice([-1, 1])
        digits = f"{value * factor:.{places}f}"
    elif others.get(how):
        digits = f"{rng.choice(others[how]):.{places}f}"
    elif how == "wrong unit" and (
        wrong := {"ms": "s", "s": "ms", "µs": "ms", "MB": "GB", "KB": "MB"}.get(unit.strip())
    ):
        return Written(written.before, digits, f" {wrong}", written.truth, [], [])
    error = abs(float(digits.replace(",", "")) - written.truth)
    still_fair = error <= 10**-places / 2 + 1e-9 or (written.before and error <= 0.1 * written.truth)
    return None if digits == written.digits or still_fair else Written(written.before, digits, unit, 0, [], [])


def measure(answers: int, seed: int) -> tuple[Counter[str], Counter[str]]:
    """How many answers of each kind were checked, and how many of them were flagged."""
    rng = random.Random(seed)
    tried: Counter[str] = Counter()
    flagged: Counter[str] = Counter()
    for _ in range(answers):
        evidence = make_evidence(rng)
        pieces = write_answer(rng, evidence)
        numbers = [(n, piece) for n, piece in enumerate(pieces) if isinstance(piece, Written)]
        tried["correct"] += 1
        flagged["correct"] += check_claims("".join(map(str, pieces)), list(evidence.values())).status == "failed"
        for kinds in (CORRUPTIONS, [MISLABELLED]):
            for how, (n, piece) in ((rng.choice(kinds), rng.choice(numbers)) for _ in range(30 * bool(numbers))):
                if wrong := corrupt(rng, piece, how):
                    head = "".join(map(str, pieces[:n]))
                    check = check_claims(
                        head + str(wrong) + "".join(map(str, pieces[n + 1 :])), list(evidence.values())
                    )
                    # It counts only if the mark is on the number that was made wrong.
                    at = len(head + wrong.before)
                    hit = any(claim.unsupported and claim.start <= at < claim.end for claim in check.claim_results)
                    for name in (how, "corrupted") if how != MISLABELLED else (how,):
                        tried[name] += 1
                        flagged[name] += hit
                    break
    return tried, flagged


if __name__ == "__main__":
    count, start = (int(argument) for argument in [*sys.argv[1:], *("5000", "1")[len(sys.argv) - 1 :]])
    checked, marked = measure(count, start)
    for kind in ("correct", "corrupted", *CORRUPTIONS, MISLABELLED):
        print(f"{kind:26} {marked[kind]:6} of {checked[kind]:6} flagged  {100 * marked[kind] / checked[kind]:6.2f}%")
