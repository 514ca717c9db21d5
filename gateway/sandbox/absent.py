"""Stands where a backend could not be opened, for commands that need none. It starts nothing."""

from typing import NoReturn

from gateway.errors import Unavailable
from gateway.policy import BackendName


class Absent:
    def __init__(self, why: Unavailable, name: BackendName) -> None:
        self.name, self._why = name, why

    async def start(self, *_: object, **__: object) -> NoReturn:
        raise self._why

    describe = build = start

    async def installed(self, kind: object) -> bool:
        return False

    async def reap(self) -> int:
        return 0
