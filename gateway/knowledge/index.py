"""One source's text and full-text index: a SQLite database that exists only in memory."""

import re
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

MAX_TERMS = 16
HITS_A_FILE = 3
COMMON_FILES = 5000

_SQL = Path(__file__).parent / "sql"
_CJK = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_HUMP = re.compile("[A-Z](?<=[a-z0-9].)")
_IDEOGRAPHS = re.compile(f"[{_CJK}]+")
_TERM = re.compile(f"([{_CJK}]+)|([^\\W{_CJK}]+)")


@dataclass(frozen=True)
class Hit:
    path: str
    line: int
    text: str


def _spaced(text: str) -> str:
    """SQLite splits words at spaces, which neither camelCase nor Chinese has."""
    text = _HUMP.sub(lambda capital: " " + capital[0], text)
    return text if text.isascii() else _IDEOGRAPHS.sub(lambda run: f" {' '.join(run[0])} ", text)


def phrase(text: str) -> str:
    """An FTS5 query that matches these words in this order, whatever characters they hold."""
    return '"' + " ".join(re.findall(r"[^\W_]+", _spaced(text))) + '"'


class Index:
    """Calls block, and may come from any thread."""

    def __init__(self, image: bytes | bytearray | None = None) -> None:
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("PRAGMA temp_store = MEMORY")  # or a large sort would write plaintext to disk
        if image is None:
            self._db.executescript((_SQL / "schema.sql").read_text())
        else:
            self._db.deserialize(image)
        self._matching = (_SQL / "matching.sql").read_text()

    def add(self, path: str, text: str) -> None:
        with self._lock:
            row = (path, zlib.compress(text.encode(), 1))
            id = self._db.execute("INSERT INTO files (path, deflated) VALUES (?, ?)", row).lastrowid
            words = (id, _spaced(path), _spaced(text))
            self._db.execute("INSERT INTO words (rowid, path, body) VALUES (?, ?, ?)", words)

    def image(self) -> bytes:
        with self._lock:
            self._db.commit()
            return self._db.serialize()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def lines(self, path: str) -> list[str] | None:
        with self._lock:
            row = self._db.execute("SELECT deflated FROM files WHERE path = ?", (path,)).fetchone()
        return zlib.decompress(row[0]).decode().removesuffix("\n").split("\n") if row else None

    def matching(self, query: str, limit: int, among: int = -1) -> Iterator[tuple[str, str]]:
        """The path and text of the files that best match an FTS5 query, of the first `among` that match or of all."""
        with self._lock:
            rows = self._db.execute(self._matching, {"query": query, "limit": limit, "among": among}).fetchall()
        return ((path, zlib.decompress(deflated).decode()) for path, deflated in rows)

    def search(self, question: str, files: int) -> list[Hit]:
        """The best lines of the best files: those with every word, or else those with some."""
        terms = _terms(question)
        counts = {phrase(term): self._count(phrase(term)) for term in terms}
        # A very common word is slow to rank by, and says little.
        telling = [each for each, count in counts.items() if 0 < count <= COMMON_FILES]
        wanted = telling or sorted(filter(counts.get, counts), key=counts.__getitem__)[:2]
        for joint in (" AND ", " OR ") if wanted else ():
            found = self.matching(joint.join(wanted), files, -1 if telling else COMMON_FILES)
            if hits := [hit for path, text in found for hit in _best_lines(path, text, terms)]:
                return hits
        return []

    def _count(self, query: str) -> int:
        with self._lock:
            return int(self._db.execute("SELECT count(*) FROM words WHERE words MATCH ?", (query,)).fetchone()[0])


def _terms(question: str) -> list[str]:
    terms = []
    for chinese, word in _TERM.findall(question):
        terms += [chinese[n : n + 2] for n in range(max(1, len(chinese) - 1))] if chinese else [word]
    return list(dict.fromkeys(terms))[:MAX_TERMS]


def _best_lines(path: str, text: str, terms: list[str]) -> list[Hit]:
    # The index stems words, so look for them here without their endings.
    stems = [re.sub(r"(?<=\w{4})(?:ing|ed|es|s)$", "", term.lower().replace("_", "")) for term in terms]
    scores = [sum(stem in line for stem in stems) for line in text.lower().replace("_", "").split("\n")]
    top, lines = max(scores), text.split("\n")
    best = [n for n, score in enumerate(scores) if score == top][: HITS_A_FILE if top else 1]
    return [Hit(path, n + 1, lines[n]) for n in best]
