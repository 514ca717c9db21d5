"""From a name in a trace to the lines of source that emit or define it. It matches patterns; it does not parse."""

import re
from collections.abc import Iterator

from gateway.knowledge.index import Hit, Index, phrase

CANDIDATE_FILES = 40
MAX_LINE = 500

_CODE_FILE = re.compile(r"\.(?:java|kts?|c|cc|cpp|cxx|h|hpp|mm?|rs|go|py|[jt]sx?|dart|swift|cs|scala)$")
_COMMENT = re.compile(r"\s*(?://|/?\*|# )")
_TRACING = re.compile(r"trace|section|slice", re.IGNORECASE)
_QUALIFIED = re.compile(r"[A-Za-z_]\w*(?:(?:[.#$/]|::)+\w+)*")
_TYPE = r"\b(?:class|interface|object|struct|enum|trait|impl)\s+{0}\b"
_FUNCTION = (
    r"\b(?:fun|def|fn|func|function)\s+(?:<[^>]*>\s*|\([^)]*\)\s*)?(?:[\w<>?]+\.)?{0}\s*[(<]"
    r"|^\s*(?!(?:return|new|else|throw|await|if|while|for|val|var)\b)(?:[\w@<>\[\],.?*&:]+\s+)+[*&]?(?:\w+::)*{0}"
    r"\s*\((?![^{{]*;\s*$)"
)


def locate(index: Index, name: str, *, sure: bool) -> list[Hit]:
    """With `sure`, give nothing rather than a line that may only share a word with the name."""
    literals = list(_literals(index, name))
    if emitted := [hit for hit in literals if _TRACING.search(hit.text.replace(f'"{name}"', ""))]:
        return emitted
    defined = list(_definitions(index, name)) or list(_templates(index, name))
    if not sure:
        return defined + literals
    # Android's own slices have names like "inflate" and "draw", which any app may use for something else.
    return [] if re.fullmatch("[a-z]+", name) else next((hits for hits in (defined, literals) if len(hits) == 1), [])


def _literals(index: Index, name: str) -> Iterator[Hit]:
    for path, text in _code(index, phrase(name)):
        yield from _lines(path, text, f'"{name}"', "")


def _templates(index: Index, name: str) -> Iterator[Hit]:
    """Trace calls that build the name from a fixed start, as `trace("Load page $number")` does."""
    if start := re.match(r"([^\d:#=(]{4,}?)[ :#=(]*[\d:#=(]", name):
        pattern = rf'''(?i:trace|section).*"{re.escape(start[1])}[ :#=(]*(?:[$%{{]|"\s*\+)'''
        for path, text in _code(index, phrase(start[1])):
            yield from _lines(path, text, start[1], pattern)


def _definitions(index: Index, name: str) -> Iterator[Hit]:
    name = re.sub(r"\bL([\w/$]+);", r"\1", name)  # how ART names a class that it loads
    qualified = max(_QUALIFIED.findall(re.sub(r"\(.*", "", name)), key=len, default="").replace("/", ".")
    parts = [part for part in re.split(r"\W+", qualified) if part and not part.isdigit() and part != "Companion"]
    if not parts or (len(parts) == 1 and parts[0] != name.removesuffix("()")):
        return
    last = parts[-1]
    owner = next((part for part in reversed(parts[:-1]) if part.lstrip("_")[:1].isupper()), "")
    package = ".".join(re.findall(r"\b[a-z]\w*", re.split(r"\b[A-Z]", qualified)[0])) if "." in qualified else ""
    within = owner.removesuffix("Kt") or parts[-2:][0]
    # The last phrase adds no file, but ranks the one that declares the class above those that use it.
    for path, text in _code(index, f"{phrase(last)} AND ({phrase(within)} OR {phrase('class ' + within)})"):
        declared = re.search(r"^package\s+([\w.]+)", text, re.MULTILINE)
        if package and declared and declared[1] != package:
            continue
        hits = list(_lines(path, text, last, f"{_TYPE}|{_FUNCTION}".format(last)))
        # Kotlin puts the top-level functions of Prices.kt in a class PricesKt.
        if owner and not f"/{path}".replace(".kt", "Kt").endswith(f"/{owner}"):
            body = _body(owner, path, text)
            hits = [hit for hit in hits if hit.line in body or f"{owner}::{last}" in hit.text]
        # Of overloads the first, and a class's own member before that of a class inside it.
        yield from sorted(hits, key=lambda hit: _indent(hit.text))[:1]


def _body(owner: str, path: str, text: str) -> range:
    """The lines of a class, going by indentation: up to its closing brace or the next declaration beside it."""
    lines = text.split("\n")
    for hit in _lines(path, text, owner, _TYPE.format(owner)):
        beside = re.compile(rf"\s{{0,{_indent(hit.text)}}}(?!(?:public|private|protected)\s*:)[\w@}}]")
        return range(hit.line, next((n for n in range(hit.line, len(lines)) if beside.match(lines[n])), len(lines)) + 1)
    return range(0)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _code(index: Index, query: str) -> Iterator[tuple[str, str]]:
    return ((path, text) for path, text in index.matching(query, CANDIDATE_FILES) if _CODE_FILE.search(path))


def _lines(path: str, text: str, needle: str, pattern: str) -> Iterator[Hit]:
    for number, line in enumerate(text.split("\n"), 1):
        if needle in line and len(line) <= MAX_LINE and not _COMMENT.match(line) and re.search(pattern, line):
            yield Hit(path, number, line)
