"""What a tool is. Every runtime, and MCP, offers these and nothing else."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from inspect import cleandoc
from typing import Any, get_type_hints

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from gateway.model import Json

#: A tool's name on the wire and in events is this prefix and its own name.
PREFIX = "mcp__smartperfetto__"


@dataclass(frozen=True)
class ToolReply:
    text: str
    is_error: bool = False


#: Runs the tool of this wire name. It logs, checks and bounds the call, and answers errors rather than raising.
CallTool = Callable[[str, Json], Awaitable[ToolReply]]


class _Terse(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])


@dataclass(frozen=True)
class Tool:
    """One function, `async def name(context, args: SomeModel) -> str`. The model reads its docstring."""

    function: Callable[[Any, Any], Awaitable[str]]

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def wire_name(self) -> str:
        return PREFIX + self.name

    @property
    def description(self) -> str:
        return " ".join(cleandoc(self.function.__doc__ or "").split())

    @cached_property
    def arguments(self) -> type[BaseModel]:
        model: type[BaseModel] = get_type_hints(self.function)["args"]
        return model

    @cached_property
    def schema(self) -> Json:
        schema = self.arguments.model_json_schema(schema_generator=_Terse)
        for field in schema["properties"].values():
            if field.get("default", ...) is None:
                del field["default"]
        return {key: value for key, value in schema.items() if key not in ("title", "description")}
