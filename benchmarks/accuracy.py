"""How often the planted cause ranks first on fresh synthetic traces, and how often a healthy one raises an alarm.

python benchmarks/accuracy.py [--seeds N] [--first-seed S]
"""

import argparse
import asyncio
import secrets
import sys
from collections.abc import AsyncIterator
from functools import partial

from gateway.analysis.evidence import Params, Scope, Sql
from gateway.analysis.library import Library, load_library
from gateway.analysis.skill import SkillResult, run_skill
from gateway.analysis.survey import survey
from gateway.policy import load_policy
from gateway.sandbox.backends import open_backend
from gateway.synthetic import CAUSES, make
from gateway.traces.engine import Engine

TARGET = 0.95
HEALTHY_PER_SEED = 8


async def chunks(data: bytes) -> AsyncIterator[bytes]:
    yield data


async def run(library: Library, sql: Sql, skill: str, params: Params) -> SkillResult:
    return await run_skill(library.skills[skill], params, sql)


async def main(seeds: int, first_seed: int) -> bool:
    library = load_library()
    plan = [cause for cause in (*CAUSES, *[None] * HEALTHY_PER_SEED) for _ in range(seeds)]
    wrong: list[str | None] = []
    async with open_backend(load_policy("local"), None, partial(print, file=sys.stderr)) as backend:
        for seed, cause in enumerate(plan, first_seed):
            case = make(cause, seed)
            async with Engine(backend) as engine:
                await engine.load(chunks(case.trace))
                answer = await survey(library, partial(run, library, engine.query), case.question, Scope())
            if answer.errors or not case.is_answered_by(answer.findings):
                wrong.append(cause)
                print(f"wrong: {cause} seed {seed}: {answer.errors or answer.findings[0].title}")
    planted, healthy = len(CAUSES) * seeds, HEALTHY_PER_SEED * seeds
    right = planted - len(wrong) + wrong.count(None)
    print(f"Seeds {first_seed} to {first_seed + len(plan) - 1}, {len(CAUSES)} causes.")
    print(f"The planted cause ranked first in {right} of {planted} traces ({right / planted:.1%}).")
    print(f"{wrong.count(None)} of {healthy} healthy traces raised something above info.")
    return right >= TARGET * planted and None not in wrong


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="traces for each cause")
    parser.add_argument("--first-seed", type=int, default=secrets.randbelow(10**9))
    arguments = parser.parse_args()
    sys.exit(not asyncio.run(main(arguments.seeds, arguments.first_seed)))
