"""The form of the files that define skills and strategies. docs/skills.md is their manual."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from gateway.analysis.evidence import Column, Language
from gateway.model import Model

MAX_PARAM_CHARS = 1000
UNITS = ("ns", "us", "ms", "s", "B", "KB", "MB", "GB", "%", "Hz", "MHz", "mJ", "mW")
#: The columns that the report needs to draw each kind of chart.
CHARTS = {
    "breakdown": ("phase", "self_ms"),
    "frames": ("start_ts", "frame_ms", "deadline_ms", "missed"),
    "states": ("state", "state_ms"),
    "wait_chain": ("chain", "state", "slice", "chain_ms"),
    "stacks": ("stack", "samples"),
}


class Definition(Model):
    model_config = ConfigDict(extra="forbid")


class Translated(Definition):
    en: str
    zh: str = ""

    def of(self, language: Language) -> str:
        return self.zh if language == "zh-CN" and self.zh else self.en


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression ({error})") from None
    return pattern


def _columns(written: Any) -> Any:
    """`{dur_ms: ms, frames: number}` as typed columns: a unit stands for a number in that unit."""
    if not isinstance(written, dict):
        raise ValueError("give each column's name and its type or unit")
    return [
        {"name": name, "type": "number", "unit": kind} if kind in UNITS else {"name": name, "type": kind}
        for name, kind in written.items()
    ]


Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
#: Searched for without regard to case.
Regex = Annotated[str, AfterValidator(_compiles)]
#: A plain string is English only.
Text = Annotated[Translated, BeforeValidator(lambda written: {"en": written} if isinstance(written, str) else written)]
#: Group, then cell value: `{state:states}` in a text is `phrases["states"][row["state"]]`, or else its `"*"`.
Phrases = dict[Name, dict[str, Text]]


class Param(Definition):
    type: Literal["text", "integer", "number"]
    description: str
    default: str | int | float | None = None

    def typed(self, value: str | int | float) -> str | int | float:
        """The value in this parameter's type; a number may come as text, as timestamps do. Raises ValueError."""
        if self.type == "text":
            if isinstance(value, str) and len(value) <= MAX_PARAM_CHARS and value.isprintable():
                return value
        elif math.isfinite(float(str(value))):
            if self.type == "number":
                return float(value)
            if abs(int(value)) < 2**63 and (isinstance(value, str) or int(value) == value):
                return int(value)
        raise ValueError(f"not of type {self.type}")

    @model_validator(mode="after")
    def _typed_default(self) -> Self:
        self.default = None if self.default is None else self.typed(self.default)
        return self


class Output(Definition):
    """A query whose rows are shown as evidence."""

    title: Text
    columns: Annotated[list[Column], BeforeValidator(_columns), Field(min_length=1)]
    chart: str | None = None
    limit: int = Field(20, ge=1, le=2000)
    #: Queries that must have a row, or the table is left out.
    requires: list[Name] = []


class Rule(Definition):
    """Makes a finding of each of a table's first `limit` rows. Texts name the row's cells as `{column}`."""

    table: Name
    #: A column; rows where it is NULL or 0 make no finding.
    when: Name | None = None
    limit: int = Field(1, ge=1)
    id: str
    cause: str
    severity: str = "info"
    #: The column with the milliseconds that the finding explains.
    explained: Name | None = None
    symbols: list[Name] = []
    #: Other tables that support the finding.
    see: list[Name] = []
    title: Text
    #: Sentences. One that names a NULL cell is left out; so is such advice.
    description: list[Text] = []
    advice: list[Text] = []


class Recording(Definition):
    """What to tell the user when the query of this name has no rows."""

    message: Text
    #: `data_sources` blocks of a Perfetto trace config.
    config: str = ""
    #: Replaces the usual command, which records with `config`.
    command: str = ""


class Vocabulary(Definition):
    phrases: Phrases = {}
    gaps: dict[Name, Recording] = {}


class SkillFile(Vocabulary):
    description: str
    scene: Name
    params: dict[Name, Param] = {}
    #: Queries checked in order. The first with no rows ends the skill, with its gap.
    requires: list[Name] = []
    #: Queries whose gap is reported if they have no rows, while the skill goes on.
    wants: list[Name] = []
    tables: dict[Name, Output] = Field(min_length=1)
    rules: list[Rule] = []


class Requirement(Definition):
    """Something that a full answer in this scene must state."""

    id: Name
    description: str
    pattern: Regex


class Misdiagnosis(Definition):
    """A known wrong conclusion, to be marked when an answer matches `pattern`."""

    id: Name
    pattern: Regex
    message: Text
    severity: Literal["warning", "info"]
    scope: Literal["scene", "global"] = "scene"
    #: Applies only if a finding has one of these causes.
    when_cause: list[str] = []
    #: Does not apply if a finding has one of these causes.
    unless_cause: list[str] = []


class Strategy(Definition):
    scene: Name
    #: A question that matches any of these is about this scene.
    keywords: list[Regex] = []
    #: The same, but only where no scene's keywords match.
    hints: list[Regex] = []
    #: Lower runs first, and wins a tie.
    order: int = 50
    skills: list[Name]
    final_report_contract: list[Requirement] = []
    #: Once loaded, this scene's own and every scene's global ones.
    verifier_misdiagnosis_patterns: list[Misdiagnosis] = []
    #: The Markdown below the front matter.
    guidance: str = ""
