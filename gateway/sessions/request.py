"""What a client may ask for."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from gateway.analysis.evidence import Language
from gateway.model import Model, Timestamp

MAX_QUERY_CHARS = 8000
#: As `providerId`, this asks for the findings alone, whatever provider is configured.
NO_MODEL = "none"

Id = Annotated[str, StringConstraints(min_length=1, max_length=128)]
Int64 = Annotated[Timestamp, Field(ge=-(2**63), lt=2**63)]


class Area(Model):
    kind: Literal["area"]
    start_ns: Int64
    end_ns: Int64


class TrackEvent(Model):
    kind: Literal["track_event"]
    event_id: Int64


class Options(Model):
    analysis_mode: Literal["fast", "full", "auto"] = "auto"
    output_language: Language | None = None
    package_name: str | None = Field(None, max_length=255)
    code_aware_mode: Literal["off", "metadata_only", "provider_send"] = "metadata_only"
    codebase_ids: list[Id] = Field([], max_length=16)
    knowledge_source_ids: list[Id] = Field([], max_length=16)

    @property
    def source_ids(self) -> list[str]:
        return [] if self.code_aware_mode == "off" else self.codebase_ids + self.knowledge_source_ids


class Question(Model):
    trace_id: Id
    query: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_QUERY_CHARS)]
    session_id: Id | None = None
    provider_id: Id | None = None
    reference_trace_id: Id | None = None
    selection_context: Annotated[Area | TrackEvent, Field(discriminator="kind")] | None = None
    options: Options = Options()
