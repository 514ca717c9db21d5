"""How the layers below a run write to its log."""

from typing import Protocol

from gateway.model import Json


class Witness(Protocol):
    """Events are stored in the order of the calls, whichever method made them."""

    async def record(self, type: str, data: Json) -> None:
        """Return only once this event, and all before it, are durable."""

    def note(self, type: str, data: Json) -> None:
        """Queue an event that nothing has to wait for, such as a token."""
