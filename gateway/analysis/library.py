"""Loads and checks the skills and strategies: ours, then those in the operator's folders."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from gateway import __version__
from gateway.analysis.definitions import CHARTS, Definition, Param, Rule, SkillFile, Strategy, Vocabulary
from gateway.analysis.evidence import SEVERITIES
from gateway.analysis.queries import Query, needed, read_queries
from gateway.analysis.wording import FIELD
from gateway.errors import BadInput
from gateway.model import Model
from gateway.typed_files import problems, read_text

__all__ = ["Library", "Skill", "Strategy", "load_library"]

BUILT_IN = Path(__file__).parent
#: Every skill takes these.
SCOPE = {
    "package": Param(type="text", description="Only this package or process"),
    "start_ns": Param(type="integer", description="Only from this trace timestamp"),
    "end_ns": Param(type="integer", description="Only up to this trace timestamp"),
}
_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\n.*?\n)---[ \t]*(?:\n|\Z)(.*)", re.DOTALL)

D = TypeVar("D", bound=Definition)
Location = tuple[str | int, ...]


class Skill(SkillFile):
    id: str
    #: A hash of all that decides the skill's result.
    version: str
    queries: dict[str, Query]


class Library(Model):
    skills: dict[str, Skill]
    strategies: dict[str, Strategy]
    version: str


def load_library(extra: Sequence[Path] = ()) -> Library:
    """Each folder may hold `skills/` and `strategies/`; a later definition replaces an earlier one of its name."""
    shared: dict[str, Query] = {}
    words = Vocabulary()
    skills: dict[str, Skill] = {}
    strategies: dict[str, Strategy] = {}
    for folder in (BUILT_IN, *extra):
        if not (folder / "skills").is_dir() and not (folder / "strategies").is_dir():
            raise BadInput("INVALID_SKILL", f"{folder} has no skills/ or strategies/ folder.", "Check the path.")
        for path in _files(folder / "skills" / "shared", ".sql"):
            shared |= read_queries(path)
        for path in _files(folder / "skills" / "shared", ".yaml", ".yml"):
            more = _parse(Vocabulary, path, read_text(path))
            words = Vocabulary(phrases=words.phrases | more.phrases, gaps=words.gaps | more.gaps)
        common = _hash(__version__, words.model_dump_json())
        for path in _files(folder / "skills", ".yaml", ".yml"):
            skills[path.stem] = _skill(path, shared, words, common)
        for path in _files(folder / "strategies", ".md"):
            strategy = _strategy(path, skills)
            strategies[strategy.scene] = strategy
    everywhere = [p for s in strategies.values() for p in s.verifier_misdiagnosis_patterns if p.scope == "global"]
    for strategy in strategies.values():
        own = [p for p in strategy.verifier_misdiagnosis_patterns if p.scope == "scene"]
        strategy.verifier_misdiagnosis_patterns = own + everywhere
    ordered = sorted(strategies.values(), key=lambda strategy: strategy.order)
    version = _hash(*(skill.version for skill in skills.values()), *(s.model_dump_json() for s in ordered))
    return Library(skills=skills, strategies={s.scene: s for s in ordered}, version=version)


def _files(folder: Path, *suffixes: str) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix in suffixes)


def _hash(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def _refuse(path: Path, text: str, location: Location, problem: str) -> BadInput:
    node: Any = yaml.compose(text, yaml.CBaseLoader)
    line = 0
    for step in location:
        if isinstance(node, yaml.MappingNode):
            found = [(name, value) for name, value in node.value if name.value == step]
        else:
            items = node.value if isinstance(node, yaml.SequenceNode) else []
            found = [(item, item) for number, item in enumerate(items) if number == step]
        if not found:
            break
        line, node = found[0][0].start_mark.line, found[0][1]
    return BadInput("INVALID_SKILL", f"{path}, line {line + 1}: {problem}.", "Correct it, then run `smp validate`.")


def _plain(node: yaml.Node | None) -> Any:
    """YAML with every scalar left as text, for the models to type: `no` stays a word, and it loads twice as fast."""
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item) for item in node.value]
    if not isinstance(node, yaml.MappingNode):
        return node.value if node else {}
    mapping = {}
    for name, value in node.value:
        if not isinstance(name.value, str) or name.value in mapping:
            raise yaml.MarkedYAMLError(problem="this key is repeated, or is not a word", problem_mark=name.start_mark)
        mapping[name.value] = _plain(value)
    return mapping


def _parse(form: type[D], path: Path, text: str) -> D:
    try:
        return form.model_validate(_plain(yaml.compose(text, yaml.CBaseLoader)), by_alias=False, by_name=True)
    except ValidationError as error:
        raise _refuse(path, text, error.errors()[0]["loc"], problems(error)) from None
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "an alias holds itself")
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise BadInput(
            "INVALID_SKILL",
            f"{place}: {problem}.",
            "Correct the YAML; quote text that has `: ` or starts with `{` or `[`.",
        ) from None


def _strategy(path: Path, skills: dict[str, Skill]) -> Strategy:
    parts = _FRONT_MATTER.match(read_text(path))
    if not parts:
        raise BadInput("INVALID_SKILL", f"{path}, line 1: no front matter.", "Start with YAML between `---` lines.")
    strategy = _parse(Strategy, path, parts[1])
    for name in strategy.skills:
        if name not in skills:
            raise _refuse(path, parts[1], ("skills",), f"there is no skill `{name}`")
    strategy.guidance = parts[2].strip()
    return strategy


def _skill(path: Path, shared: dict[str, Query], words: Vocabulary, common: str) -> Skill:
    text = read_text(path)
    file = _parse(SkillFile, path, text)
    if not re.fullmatch(r"[a-z][a-z0-9_]*", path.stem):
        raise _refuse(path, text, (), "the file's name is the skill's id: use lower-case letters, digits and `_`")
    own = file.model_dump_json()
    file.params = SCOPE | file.params
    file.phrases = words.phrases | file.phrases
    file.gaps = words.gaps | file.gaps
    known = shared | read_queries(path.with_suffix(".sql"))
    for location, problem in _faults(file, known):
        raise _refuse(path, text, location, problem)
    checks = [name for table in file.tables.values() for name in table.requires]
    queries = needed([*file.requires, *file.wants, *checks, *file.tables], known)
    for query in queries:
        for name in query.params:
            if name not in file.params:
                raise BadInput("INVALID_SKILL", f"{query.place}: no parameter `{name}`.", f"Declare it in {path}.")
    version = _hash(common, own, *(f"{q.name} {q.modules} {q.select}" for q in queries))
    return Skill.model_construct(**dict(file), id=path.stem, version=version, queries={q.name: q for q in queries})


def _faults(file: SkillFile, queries: dict[str, Query]) -> Iterator[tuple[Location, str]]:
    for field, names in (("requires", file.requires), ("wants", file.wants)):
        for name in names:
            if name not in queries or name not in file.gaps:
                yield (field,), f"`{name}` needs both a query and a gap of that name"
    for name, table in file.tables.items():
        for query in (name, *table.requires):
            if query not in queries:
                yield ("tables", name), f"the SQL file has no `-- name: {query}`"
        if table.chart and table.chart not in CHARTS:
            yield ("tables", name, "chart"), f"the charts are {', '.join(CHARTS)}"
        if table.chart and not set(CHARTS[table.chart]) <= {column.name for column in table.columns}:
            yield ("tables", name, "chart"), f"this chart needs the columns {', '.join(CHARTS[table.chart])}"
    for number, rule in enumerate(file.rules):
        for problem in _rule_faults(rule, file):
            yield ("rules", number), problem


def _rule_faults(rule: Rule, file: SkillFile) -> Iterator[str]:
    for name in (rule.table, *rule.see):
        if name not in file.tables:
            yield f"there is no table `{name}`"
    if rule.severity not in SEVERITIES and not FIELD.fullmatch(rule.severity):
        yield f"the severity must be `{{column}}` or one of {', '.join(SEVERITIES)}"
    texts = [form for text in (rule.title, *rule.description, *rule.advice) for form in (text.en, text.zh)]
    fields = FIELD.findall(" ".join([rule.id, rule.cause, rule.severity, *texts]))
    columns = {column.name for column in file.tables[rule.table].columns}
    for column in (rule.when, rule.explained, *rule.symbols, *(column for column, _ in fields)):
        if column and column not in columns:
            yield f"the table `{rule.table}` has no column `{column}`"
    for _, group in fields:
        if group and group not in file.phrases:
            yield f"there are no phrases `{group}`"
