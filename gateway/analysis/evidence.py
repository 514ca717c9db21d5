"""What the gateway has witnessed of a trace: tables of rows, and the findings that rest on them."""

from typing import Annotated, Literal, Protocol

from pydantic import PlainSerializer

from gateway.model import Model, Timestamp

Severity = Literal["critical", "high", "warning", "medium", "low", "info"]
SEVERITIES: tuple[Severity, ...] = ("critical", "high", "warning", "medium", "low", "info")
Language = Literal["en", "zh-CN"]
Side = Literal["current", "reference"]
Params = dict[str, str | int | float | None]


def _exact(cell: str | int | float | None) -> str | int | float | None:
    return str(cell) if isinstance(cell, int) and abs(cell) > 2**53 else cell


Cell = Annotated[str | int | float | None, PlainSerializer(_exact, when_used="json")]


class Table(Model):
    columns: list[str]
    rows: list[list[Cell]]
    truncated: bool = False


class Sql(Protocol):
    async def __call__(self, sql: str, /, max_rows: int = ...) -> Table:
        """The last statement's rows. Raises GatewayError if the SQL fails, overruns or kills the engine."""


class Column(Model):
    name: str
    type: Literal["text", "number", "timestamp", "id"]
    #: ns, us, ms, s, B, KB, MB, GB, %, Hz, MHz, or None for a count.
    unit: str | None = None


class Meta(Model):
    #: `SKILL.TABLE`, with `~HASH` for other than default parameters; `sql.N` for the agent's own query.
    #: The reference trace's ids start with `ref:`.
    evidence_ref_id: str
    source: Literal["skill", "agent_sql", "comparison"]
    skill_id: str | None = None
    params: Params = {}
    side: Side = "current"
    #: Runs by itself on a fresh engine, and gives exactly these rows.
    sql: str = ""


class Display(Model):
    title: str
    columns: list[Column]
    chart: str | None = None


class Evidence(Model):
    meta: Meta
    data: Table
    display: Display


class Location(Model):
    source_id: str
    path: str
    line: int


class Finding(Model):
    #: Made of names, never of ids or times, so that it matches across traces.
    id: str
    scene: str
    cause: str
    severity: Severity
    title: str
    description: str
    recommendations: list[str] = []
    #: Ids of the tables behind it; the first holds `row`, which has every number of the title and description.
    evidence_refs: list[str]
    row: int = 0
    explained_ms: float | None = None
    start_ts: Timestamp | None = None
    end_ts: Timestamp | None = None
    #: Slice, method and class names, the most telling first, and where private sources define them.
    symbols: list[str] = []
    locations: list[Location] = []


class Gap(Model):
    """Something that the trace does not hold, and how to record it."""

    id: str
    message: str
    config: str = ""
    command: str = ""


class Scope(Model):
    package: str | None = None
    start_ns: Timestamp | None = None
    end_ns: Timestamp | None = None
