"""How an answer's Markdown is laid out, which decides the citations that a number may rest on."""

import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from typing import Literal

from markdown_it import MarkdownIt

from gateway.analysis.claims.citations import Citation

Kind = Literal["text", "heading", "item", "row", "diagram", "code"]

#: Stands in for each character of a citation, so that its digits and dots are not read as prose.
MASK = "\x01"
#: Each number of a column searches the end of its heading for a unit.
MAX_HEADING_CHARS = 200

_BLOCKS = MarkdownIt("zero").enable(["heading", "list", "blockquote", "fence", "table", "hr"])
#: Any other fence is as likely to hold a drawn breakdown, or data, as a program.
_PROGRAM = re.compile(
    r"sql|sqlite|perfettosql|sh|bash|shell|zsh|kotlin|kt|kts|java|groovy|gradle|xml|c|cpp|c\+\+|rust|go|swift|dart|"
    r"python|py|js|javascript|ts|typescript|textproto|pbtxt|proto|protobuf|diff",
    re.I,
)
_KINDS: dict[Kind, re.Pattern[str]] = {
    "heading": re.compile(r"#{1,6}\s"),
    "item": re.compile(r"[\s>]*(?:[-*+•]|\d{1,2}[.)])\s"),
    "row": re.compile(r"\s*\|"),
}
_SENTENCE_END = re.compile(r"(?:(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!approx)[.!?](?=[\s\x01*)]|$)|[。！？])[\s*)\x01]*")
_GROUP = re.compile(r"\x01[\x01 ,;]*")
_ATTACHED = re.compile(r"[ *_`)）]{0,4}" + _GROUP.pattern)
_SOURCE_NOTE = re.compile(r"[\s*_(>]*+(?:sources?|evidence|data|from|来源|数据来源|证据|依据)?[\s*_:：]*\x01", re.I)


@dataclass
class Block:
    """A paragraph, a heading, an item of a list, a row of a table, or a line within a fence."""

    kind: Kind
    start: int
    end: int
    #: The blocks that speak for the whole list, table or diagram: its lead-in, header and note of sources. The last
    #: that has citations counts.
    frame: list["Block"] = field(default_factory=list)
    header: "Block | None" = None


class Layout:
    def __init__(self, text: str, citations: list[Citation]) -> None:
        characters = list(text)
        for citation in citations:
            characters[citation.start : citation.end] = MASK * (citation.end - citation.start)
        self.text = "".join(characters)
        self._citations = citations
        self._citation_starts = [citation.start for citation in citations]
        self._blocks = _framed(_blocks(self.text), self.text)
        self._block_starts = [block.start for block in self._blocks]
        self._sentence_ends = [match.end() for match in _SENTENCE_END.finditer(self.text)]
        self._spans = list(re.finditer(r"`([^`\n]+)`", self.text))

    def block(self, at: int) -> Block:
        return self._blocks[bisect_right(self._block_starts, at) - 1]

    def sentence(self, at: int) -> tuple[int, int]:
        block, ends = self.block(at), self._sentence_ends
        if block.kind == "row":
            return block.start, block.end
        n = bisect_right(ends, at)
        return max(block.start, ends[n - 1] if n else 0), min(block.end, ends[n] if n < len(ends) else block.end)

    def code_span(self, at: int) -> str | None:
        """The text of the code span around this place."""
        n = bisect_right(self._spans, at, key=lambda span: span.start()) - 1
        return self._spans[n][1] if n >= 0 and at < self._spans[n].end() else None

    def column_heading(self, at: int) -> str:
        block = self.block(at)
        if not block.header:
            return ""
        column = len(re.findall(r"(?<!\\)\|", self.text[block.start : at]))
        heading = "".join(self.text[block.header.start : block.header.end].split("|")[column : column + 1])
        return heading.strip()[-MAX_HEADING_CHARS:]

    def attached(self, end: int) -> list[Citation]:
        """The citations that follow a number at once."""
        match = _ATTACHED.match(self.text, end)
        return self._within(*match.span()) if match else []

    def own(self, at: int) -> list[Citation]:
        """The next citations of its sentence, or else any there; failing those, its paragraph's, then its list's."""
        block, (start, end) = self.block(at), self.sentence(at)
        if (group := _GROUP.search(self.text, at, end)) and block.kind != "row":
            return self._within(*group.span())
        found = self._within(start, end) or self._within(block.start, block.end)
        found = found or next(filter(None, (self._within(each.start, each.end) for each in block.frame[::-1])), [])
        return sorted(found, key=lambda citation: (citation.start < at, abs(citation.start - at)))

    def of_sentence(self, at: int) -> list[Citation]:
        return sorted(self._within(*self.sentence(at)), key=lambda citation: abs(citation.start - at))

    def _within(self, start: int, end: int) -> list[Citation]:
        return self._citations[bisect_left(self._citation_starts, start) : bisect_left(self._citation_starts, end)]


def _blocks(text: str) -> list[Block]:
    blocks: list[Block] = []
    # The report's own parser says where a fence ends, so that nothing which it shows as prose is skipped as code.
    fenced: dict[int, Kind] = {
        n: "code" if _PROGRAM.fullmatch(token.info.strip()) else "diagram"
        for token in (_BLOCKS.parse(text) if "```" in text or "~~~" in text else [])
        if token.type == "fence" and token.map
        for n in range(*token.map)
    }
    for n, line in enumerate(re.finditer(r"(?m)^.*", text)):
        if not line[0].strip():
            continue
        kind: Kind = next((kind for kind, pattern in _KINDS.items() if pattern.match(line[0])), "text")
        if n in fenced:
            kind = fenced[n]
        elif kind == "text" and blocks and blocks[-1].kind in ("text", "item") and blocks[-1].end + 1 == line.start():
            blocks[-1].end = line.end()
            continue
        blocks.append(Block(kind, *line.span()))
    return blocks


def _framed(blocks: list[Block], text: str) -> list[Block]:
    frame: list[Block] = []
    for before, block in zip([None, *blocks], blocks, strict=False):
        if block.kind in ("text", "heading"):
            if _SOURCE_NOTE.match(text, block.start):
                frame.append(block)
            frame = []
        elif before and before.kind == block.kind and (block.kind != "row" or before.end + 1 == block.start):
            if block.kind == "row":
                block.header = before.header or before
        else:
            frame = [before] if before and before.kind in ("text", "heading") else []
            frame += [block] if block.kind == "row" else []
        block.frame = frame
    return blocks
