"""One user's view of a trace: our skills, on an engine that only skills have touched, and their SQL, on another."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from pydantic_core import to_json

from gateway.analysis.evidence import Language, Params, Sql, Table
from gateway.analysis.library import Library, Skill
from gateway.analysis.skill import SkillResult, bind, run_skill
from gateway.errors import BadInput, NotFound
from gateway.policy import Policy
from gateway.store.vault import Vault
from gateway.traces.engine import Engine
from gateway.traces.engines import Engines, Place
from gateway.traces.traces import KIND, Trace, find

MAX_SQL_CHARS = 50_000


def find_skill(library: Library, id: str) -> Skill:
    if id not in library.skills:
        raise NotFound("SKILL_NOT_FOUND", "There is no such skill.", f"There are: {', '.join(library.skills)}.")
    return library.skills[id]


@dataclass(frozen=True)
class View:
    engines: Engines
    library: Library
    vault: Vault
    policy: Policy
    trace: Trace
    #: The session or key whose own SQL this runs.
    holder: str
    language: Language = "en"
    #: A private run shares no engine, since an engine remembers its queries, and fills no cache.
    private: bool = False

    async def skill(self, id: str, params: Params, fresh: bool = False) -> SkillResult:
        """`fresh` measures again, on an engine of this holder's, and leaves the cache alone."""
        skill = find_skill(self.library, id)
        version, _ = await self.engines.about()
        given = bind(skill, params)
        key = self.vault.mac("skill", to_json([self.trace.id, version, id, skill.version, given, self.language])).hex()
        if not fresh and (known := await asyncio.to_thread(self._cached, key)):
            return known
        apart = self.private or fresh
        async with self._lease(self.holder if apart else None, skills=apart) as (engine, load_s):
            if not fresh and (known := await asyncio.to_thread(self._cached, key)):  # computed while we waited
                return known
            sql = _timed(engine, self.policy.deadlines.query_s + 10 * load_s)
            result = await run_skill(skill, params, sql, self.language)
            if not apart and not result.error:
                await asyncio.to_thread(self._cache, key, result)
        return result

    async def sql(self, sql: str, /, max_rows: int = 1000) -> Table:
        if len(sql) > MAX_SQL_CHARS:
            raise BadInput("SQL_TOO_LONG", f"The query is over {MAX_SQL_CHARS:,} characters.", "Shorten it.")
        _, schema = await self.engines.about()
        async with self._lease(self.holder) as (engine, _):
            try:
                return await _timed(engine, self.policy.deadlines.query_s)(schema.prepare(sql, max_rows), max_rows)
            except BadInput as error:
                error.hint = schema.advice(sql, error.message) or error.hint
                raise

    async def span(self, slice_id: int) -> tuple[int, int] | None:
        """When a slice starts and ends. One that is still open ends with the trace."""
        sql = f"SELECT ts, IIF(dur < 0, trace_end(), ts + MAX(dur, 1)) FROM slice WHERE id = {slice_id:d}"
        async with self._lease(None) as (engine, _):
            match (await _timed(engine, self.policy.deadlines.query_s)(sql)).rows:
                case [[int(start), int(end)]]:
                    return start, end
        return None

    def _lease(self, holder: str | None, skills: bool = False) -> AbstractAsyncContextManager[tuple[Engine, float]]:
        place = Place(self.vault.tenant, self.trace.id, holder, skills)
        return self.engines.lease(place, self.trace.memory_mb, self._chunks)

    async def _chunks(self) -> AsyncIterator[bytes]:
        trace = await asyncio.to_thread(find, self.vault, self.trace.id)  # it may have been deleted since
        async for chunk in self.vault.read_blob(trace.blob):
            yield chunk

    def _cached(self, key: str) -> SkillResult | None:
        record = self.vault.get("skill", key)
        return SkillResult.model_validate_json(record.data) if record else None

    def _cache(self, key: str, result: SkillResult) -> None:
        with self.vault.writing():
            if self.vault.get(KIND, self.trace.id):  # nothing of a deleted trace may come back
                self.vault.put("skill", key, result.model_dump_json().encode(), owner=self.trace.id)


def _timed(engine: Engine, seconds: float) -> Sql:
    async def query(sql: str, /, max_rows: int = 1000) -> Table:
        try:
            async with asyncio.timeout(seconds):
                return await engine.query(sql, max_rows)
        except TimeoutError:
            message = f"The query was stopped at its deadline of {seconds:.3g} s, with any tables that it had made."
            raise BadInput("QUERY_TIMEOUT", message, "Narrow it, or raise deadlines.query_s in the policy.") from None

    return query
