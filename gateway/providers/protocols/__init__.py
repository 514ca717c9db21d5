"""The three model APIs. Each module turns its API's JSON into the parts of `gateway.providers.turn`, and back."""

from collections.abc import Iterator
from typing import Any, Protocol

from gateway.model import Json
from gateway.providers.protocols import chat_completions, messages, responses
from gateway.providers.turn import Ask, Part, Turn


class Api(Protocol):
    #: The endpoint, below the API's root.
    PATH: str
    #: Keys that would make a provider fetch, run or share something. They are refused at any depth.
    REFUSED: frozenset[str]
    #: Fields that a server may not know, each with a pattern for how it then complains.
    OPTIONAL: dict[str, str]

    def tool_name(self, tool: Any) -> str:
        """The name of a tool that a sandbox offers. Refuses one that the provider would run."""

    def history(self, body: Json) -> Iterator[Part]:
        """The conversation in a sandbox's request. Refuses anything but text, thoughts, calls and results."""

    def request(self, ask: Ask) -> Json:
        """The body for the provider. The conversation comes last, so that requests in a run share a long prefix."""

    def read(self, event: Json, turn: Turn) -> None:
        """Takes in one event of the provider's stream. Events that carry nothing we use are passed over."""

    def reply(self, parts: list[Part], id: str, model: str) -> Iterator[Json | str]:
        """The events that give a finished turn to the sandbox. They report no usage: budgets are the proxy's."""


APIS: dict[str, Api] = {"messages": messages, "responses": responses, "chat_completions": chat_completions}
