"""Times indexing, opening and searching a generated source, and the output guard: python benchmarks/knowledge.py"""

import asyncio
import random
import statistics
import tempfile
import time
from functools import partial
from itertools import accumulate
from pathlib import Path

from gateway.knowledge import intake, sources, symbols
from gateway.knowledge.access import MAX_SHOWN_BYTES
from gateway.knowledge.folder import read_folder
from gateway.knowledge.guard import Guard
from gateway.knowledge.tools import SEARCH_FILES
from gateway.policy import load_policy
from gateway.settings import load_settings
from gateway.store.store import DEFAULT_TENANT, Store

FILES = 20_000
dice = random.Random(1)
WORDS = ["".join(dice.choices("etaoinshrdlcumfgpbv", k=dice.randint(3, 9))) for _ in range(30_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def words(count: int) -> list[str]:
    return dice.choices(WORDS, cum_weights=ZIPF, k=count)


def kotlin(number: int) -> str:
    lines = [f"package com.example.m{number // 100}", "", f"class Screen{number} {{"]
    for _ in range(dice.randint(4, 36)):
        a, b, c, d, e, f = words(6)
        lines += [
            f"    // {' '.join(words(8))}",
            f"    fun {a}{b.title()}({c}: String): Int {{",
            f'        val {d} = trace("{a} {e}") {{ {f}.{e}{c.title()}({c}) }}',
            f"        return {d}.size",
            "    }",
        ]
    return "\n".join([*lines, "    fun onCreate() {}", "}\n"])


def report(what: str, calls: list) -> None:
    times = []
    for call in calls:
        began = time.perf_counter()
        call()
        times.append((time.perf_counter() - began) * 1000)
    print(f"{what}: median {statistics.median(times):.3f} ms, slowest {max(times):.3f} ms, of {len(times)}")


async def main(folder: Path) -> None:
    for number in range(FILES):
        path = folder / "source" / f"m{number // 100}" / f"Screen{number}.kt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(kotlin(number))
    settings = load_settings({"SMARTPERFETTO_BACKEND_DATA_DIR": str(folder / "data")})
    async with Store(settings, load_policy()).opened() as store:
        vault, began, cpu = store.vault(DEFAULT_TENANT), time.perf_counter(), time.process_time()
        source, read = sources.Source(id="1", kind="codebase", name=""), partial(read_folder, folder, folder / "source")
        *progress, source = [step async for step in intake.register(vault, source, read, lambda _: None)]
        spent = f"{time.perf_counter() - began:.1f} s ({time.process_time() - cpu:.1f} s of CPU)"
        print(f"index {source.files:,} files, {source.text_bytes >> 20} MB: {spent}, {len(progress)} progress steps")
        began = time.perf_counter()
        index = await sources.open_index(vault, source)
        print(f"open {vault.stored_bytes() >> 20} MB: {time.perf_counter() - began:.2f} s")

    search = partial(index.search, files=SEARCH_FILES)
    report("search", [partial(search, " ".join(words(dice.randint(1, 4)))) for _ in range(200)])
    report("search for words in every file", [partial(search, q) for q in ("fun", "val return", "fun val trace size")])
    names = [f"com.example.m{n // 100}.Screen{n}.onCreate" for n in range(0, FILES, 400)]
    report("locate", [partial(symbols.locate, index, name, sure=True) for name in names])

    guard, shown = Guard(), ""
    while len(shown) < MAX_SHOWN_BYTES:
        shown += (text := kotlin(0))
        guard.learn("Screen.kt", 1, text.split("\n"))
    for what, text in (("prose", " ".join(words(4000))), ("echo", shown[:20_000])):
        stream = guard.stream()
        report(f"guard, a token of {what}", [partial(stream.feed, text[n : n + 4]) for n in range(0, len(text), 4)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
