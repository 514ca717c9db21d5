"""What one private run may read, and the only way by which private text reaches its model."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Literal

from gateway.analysis.evidence import Evidence, Finding, Location
from gateway.analysis.registry import Tool
from gateway.errors import BadInput, Forbidden, GatewayError, OverLimit, ProviderFailed
from gateway.knowledge import sources, symbols
from gateway.knowledge.guard import Guard
from gateway.knowledge.index import Index
from gateway.knowledge.sources import Source
from gateway.policy import Policy, allows
from gateway.providers.failures import Failure
from gateway.store.vault import Vault

Mode = Literal["off", "metadata_only", "provider_send"]

MAX_SOURCES = 8
#: Of all a run's sources together, whose indexes it holds in the gateway's memory.
MAX_OPEN_BYTES = 256 << 20
#: Of private text, in one run. It bounds the guard's memory.
MAX_SHOWN_BYTES = 400_000
MAX_LINE_CHARS = 400
LOCATIONS_A_FINDING = 3


class Access:
    def __init__(self, vault: Vault, sends_text: bool) -> None:
        self.guard = Guard()
        self.sends_text = sends_text
        self.tools: list[Tool] = []
        self._vault = vault
        self._indexes: dict[str, Index] = {}
        self._shown: list[Location] = []
        self._shown_bytes = 0

    @staticmethod
    def check(
        vault: Vault, policy: Policy, source_ids: Sequence[str], mode: Mode | None, provider_origin: str | None
    ) -> list[Source]:
        """The sources that a request may use. No mode means `metadata_only`, and no origin means no model."""
        ids = [] if mode == "off" else list(dict.fromkeys(source_ids))
        if len(ids) > MAX_SOURCES:
            raise BadInput("TOO_MANY_SOURCES", f"A run may use {MAX_SOURCES} private sources.", "Name fewer.")
        found = [sources.find(vault, id) for id in ids]
        if sum(source.text_bytes for source in found) > MAX_OPEN_BYTES:
            message = f"A run's private sources may hold {MAX_OPEN_BYTES >> 20} MB of text together."
            raise BadInput("TOO_MANY_SOURCES", message, "Name fewer.")
        if found and mode == "provider_send":
            for source in found:
                _check_consent(source)
            if provider_origin is not None and not allows(policy.providers.private_origins, provider_origin):
                raise Forbidden(
                    "PROVIDER_NOT_TRUSTED",
                    f"The policy does not trust {provider_origin} with private text.",
                    "Add it to providers.private_origins in the policy, or use metadata_only.",
                )
        return found

    @classmethod
    async def open(
        cls, vault: Vault, policy: Policy, *, source_ids: Sequence[str], mode: Mode | None, provider_origin: str | None
    ) -> "Access":
        from gateway.knowledge.tools import offered  # the tools import this module

        found = await asyncio.to_thread(cls.check, vault, policy, source_ids, mode, provider_origin)
        access = cls(vault, mode == "provider_send")
        access.tools = offered(found, access.sends_text)
        try:
            for source in found:
                access._indexes[source.id] = await sources.open_index(vault, source)
        except BaseException:
            access.close()
            raise
        return access

    def close(self) -> None:
        """The guard still works afterwards."""
        while self._indexes:
            self._indexes.popitem()[1].close()

    async def indexes(self) -> dict[str, Index]:
        """By source id. It asks the store every time, so that a revocation on any replica holds at once."""
        for id in list(self._indexes):
            source = await asyncio.to_thread(sources.find, self._vault, id)
            if self.sends_text:
                _check_consent(source)
        return dict(self._indexes)

    def show(self, source_id: str, path: str, line: int, lines: Sequence[str]) -> str:
        """A place in a source as the model sees it: with its text only if that may be sent."""
        text = ""
        if self.sends_text:
            lines = [each[:MAX_LINE_CHARS] for each in lines]
            text = "".join(f"\n{number}| {each}" for number, each in enumerate(lines, line))
            self._shown_bytes += len(text.encode())
            if self._shown_bytes > MAX_SHOWN_BYTES:
                message = f"A run may read {MAX_SHOWN_BYTES:,} bytes of private text."
                raise OverLimit("PRIVATE_TEXT_LIMIT", message, "Conclude from what you have read.")
            self.guard.learn(path, line, lines)
        self._shown.append(Location(source_id=source_id, path=path, line=line))
        return f"{path}:{line}" + (f" (source {source_id})" if len(self._indexes) > 1 else "") + text

    def take_shown(self) -> list[Location]:
        """The places shown since the last call."""
        shown, self._shown = self._shown, []
        return shown

    async def locate(self, findings: Iterable[Finding]) -> list[Finding]:
        """Copies of the findings, with the places that emit or define their symbols."""
        indexes = await self.indexes()

        def located(finding: Finding) -> Finding:
            places = dict.fromkeys(
                (id, hit.path, hit.line)
                for name in finding.symbols
                for id, index in indexes.items()
                for hit in symbols.locate(index, name, sure=True)
            )
            locations = [Location(source_id=id, path=path, line=line) for id, path, line in places]
            return finding.model_copy(update={"locations": locations[:LOCATIONS_A_FINDING]})

        found = await asyncio.to_thread(lambda: [located(finding) for finding in findings])
        self.guard.allow(location.path for finding in found for location in finding.locations)
        return found

    def keeps(self, evidence: Evidence) -> bool:
        """Whether a table may outlive the run. A skill's SQL and rows can repeat its parameters, so once the
        model has read private text, each parameter that is text must be a name already seen in the trace.
        """
        guard = self.guard
        harmless = (
            guard.allows(value) if value and isinstance(value, str) else guard.clean(str(value)) == str(value)
            for value in evidence.meta.params.values()
        )
        return evidence.meta.source != "agent_sql" and (not guard.armed or all(harmless))

    def allow(self, evidence: Evidence | Iterable[Evidence]) -> None:
        """Keep the names in these tables readable. Tables that the model could have filled are passed over."""
        for table in filter(self.keeps, [evidence] if isinstance(evidence, Evidence) else evidence):
            cells = [*table.meta.params.values(), *(cell for row in table.data.rows for cell in row)]
            self.guard.allow(cell for cell in cells if isinstance(cell, str))

    def veil(self, error: GatewayError) -> GatewayError:
        """The error as it may be kept. A provider's words can quote the conversation in any form.

        No other error of a run repeats words that are not the gateway's: a warm sandbox's go to the log, sealed.
        """
        if not (self.guard.armed and isinstance(error, Failure) and error.said):
            return error
        message = f"{error.cause} What it said is withheld, as the run had read private text."
        return ProviderFailed(error.code, message, error.hint)


def _check_consent(source: Source) -> None:
    if not source.send_to_provider:
        command = "codebase" if source.kind == "codebase" else "knowledge"
        raise Forbidden(
            "SOURCE_CONSENT_REQUIRED",
            f"The text of source {source.id} may not be sent to a provider.",
            f"Allow it with `smp {command} consent {source.id} --send`, or use metadata_only.",
        )
