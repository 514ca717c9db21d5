"""Reading the shapes that the three APIs share."""

from typing import Any

from gateway.model import Json
from gateway.providers.turn import refusal


def items(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise refusal("something else where a list belongs")
    return value


def text_of(content: Any) -> str:
    """The text of a string or a list of text blocks. Images, files and every other kind of block are refused."""
    if content is None or isinstance(content, str):
        return content or ""
    texts = []
    for block in items(content):
        match block:
            case {"type": "text" | "input_text" | "output_text" | "summary_text", "text": str(text)}:
                texts.append(text)
            case _:
                raise refusal("content that is not text")
    return "\n".join(texts)


def member(value: Any, key: str) -> Json:
    """An object inside a provider's event, or an empty one: servers differ in what they leave out or set to null."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def objects(value: Json, key: str) -> list[Json]:
    found = value.get(key)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []
