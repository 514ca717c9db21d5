"""The base of every typed message: snake_case in Python, camelCase on the wire and in storage."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer
from pydantic.alias_generators import to_camel

Json = dict[str, Any]

#: A trace timestamp. It can pass 2**53, so JSON carries it as a string.
Timestamp = Annotated[int, PlainSerializer(str, return_type=str, when_used="json")]


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)

    def wire(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True)
