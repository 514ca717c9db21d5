"""A skill's SQL: named queries that read each other as `$name` and parameters as `:name`."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from gateway.analysis.evidence import Params
from gateway.errors import BadInput
from gateway.model import Model
from gateway.typed_files import read_text

_HEADER = re.compile(r"^--[ \t]*name:[ \t]*(\w+)[ \t]*(?:\(([\w, ]+)\))?[ \t]*$", re.MULTILINE)
_INCLUDE = re.compile(r"\s*INCLUDE\s+PERFETTO\s+MODULE\s+([\w.]+)\s*;", re.IGNORECASE)
# Quoted text is matched first, so that nothing inside it is taken for a comment or a placeholder.
_QUOTED = r"""'[^']*'|"[^"]*\""""
_COMMENT = re.compile(rf"({_QUOTED})|\n[ \t]*--[^\n]*|--[^\n]*|/\*.*?\*/", re.DOTALL)
_PLACEHOLDER = re.compile(rf"{_QUOTED}|([$:])([a-z]\w*)")


class Query(Model):
    name: str
    #: File and line, for messages.
    place: str
    modules: list[str]
    select: str
    #: Columns to index when other queries read this one.
    index: str | None
    reads: list[str]
    params: list[str]


def read_queries(path: Path) -> dict[str, Query]:
    """Each `-- name: NAME` or `-- name: NAME (INDEXED, COLUMNS)` line starts a query."""
    text = read_text(path)
    headers = list(_HEADER.finditer(text))
    queries: dict[str, Query] = {}
    for header, following in zip(headers, [*headers[1:], None], strict=False):
        line = text.count("\n", 0, header.start()) + 1
        body = _COMMENT.sub(r"\1", text[header.end() : following.start() if following else None])
        modules = []
        while include := _INCLUDE.match(body):
            modules.append(include[1])
            body = body[include.end() :]
        select = body.strip().removesuffix(";")
        if header[1] in queries or not select:
            problem = "is empty" if not select else "is defined twice"
            raise BadInput("INVALID_SKILL", f"{path}, line {line}: `{header[1]}` {problem}.", "Correct that query.")
        used = dict.fromkeys(_PLACEHOLDER.findall(select))
        queries[header[1]] = Query(
            name=header[1],
            place=f"{path}, line {line}",
            modules=modules,
            select=select,
            index=header[2],
            reads=[name for sign, name in used if sign == "$"],
            params=[name for sign, name in used if sign == ":"],
        )
    return queries


def needed(names: Iterable[str], queries: Mapping[str, Query]) -> list[Query]:
    """The named queries and all that they read, each after what it reads."""
    ordered: dict[str, Query] = {}

    def visit(query: Query, readers: tuple[str, ...]) -> None:
        for name in query.reads:
            if name not in queries or name in readers:
                problem = "is not defined" if name not in queries else "reads itself"
                raise BadInput("INVALID_SKILL", f"{query.place}: `${name}` {problem}.", "Correct that query.")
            if name not in ordered:
                visit(queries[name], (*readers, name))
        ordered[query.name] = query

    for name in names:
        visit(queries[name], (name,))
    return list(ordered.values())


def literal(value: str | int | float | None) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    # The brackets keep `x-:n` from becoming a comment when n is negative.
    return f"({value!r})"


def script(stored: Iterable[Query], last: Query, form: str, params: Params, prefix: str) -> str:
    """SQL that saves each of `stored` as a table under `prefix`, then runs `form` with `last` in place of `{}`.

    They are SQLite's own tables, not Perfetto's, because only those have indexes that serve ranges.
    """

    def fill(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        return prefix + match[2] if match[1] == "$" else literal(params[match[2]])

    def includes(query: Query) -> list[str]:
        return [f"INCLUDE PERFETTO MODULE {module}" for module in query.modules]

    statements = []
    for query in stored:
        table = prefix + query.name
        statements += includes(query)
        statements += [
            f"DROP TABLE IF EXISTS {table}",
            f"CREATE TABLE {table} AS\n{_PLACEHOLDER.sub(fill, query.select)}",
        ]
        if query.index:
            statements.append(f"CREATE INDEX {table}_index ON {table}({query.index})")
    return ";\n".join([*statements, *includes(last), form.format(_PLACEHOLDER.sub(fill, last.select))])
