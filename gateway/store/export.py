"""A log as JSON Lines that can be checked later, even after the log itself is deleted.

Each line has a SHA-256 over itself and the line before, which anyone can check. The last also has a seal, a MAC under
the tenant's key, which only the gateway can make: so a file cannot be rewritten or cut short and hashed anew.
"""

import hashlib
import hmac
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from gateway.errors import Conflict
from gateway.model import Json
from gateway.store import log
from gateway.store.vault import Vault

DIGEST = r"^[0-9a-f]{64}$"


def lines(vault: Vault, id: str) -> Iterator[str]:
    """Refuses at once a log that is not intact: its export would carry a seal that it does not deserve."""
    count, problem = log.verify(vault, id)
    if problem:
        raise Conflict("LOG_ALTERED", f"The log is not intact. {problem}", "Export it from a backup.")

    def chained() -> Iterator[str]:
        hash = ""
        for event in islice(log.read(vault, id), count):
            data = {"type": event.data["type"]} if event.type == "sealed" else event.data  # a private run's
            line = {"log": id, "seq": event.seq, "run": event.run, "type": event.type, "at": event.at, "data": data}
            line["hash"] = hash = _hash(hash, line)
            yield _text(line | ({"seal": _seal(vault, hash)} if event.seq == count else {})) + "\n"

    return chained()


def sealed(vault: Vault, hash: str, seal: str) -> bool:
    return hmac.compare_digest(_seal(vault, hash), seal)


def check(file: Iterable[str]) -> tuple[int, str | None, Json]:
    """How many events are intact, what is wrong after them, and the last one's hash and seal, for `sealed`."""
    count, hash, seal = 0, "", None
    for text in filter(None, map(str.strip, file)):
        try:
            line = json.loads(text)
            # Comparing the text too leaves no room for a key that is given twice.
            exact, seq, claimed = text == _text(line), line["seq"], line.pop("hash")
            ended, seal = seal, line.pop("seal", None)
        except (ValueError, LookupError, TypeError, RecursionError):
            return count, f"Event {count + 1} was edited, or this is not an exported log.", {}
        if seq != count + 1:
            return count, f"Event {count + 1} was removed or moved.", {}
        hash = _hash(hash, line)
        if ended or not exact or claimed != hash or not (seal is None or re.fullmatch(DIGEST, str(seal))):
            return count, f"Event {count + 1} was edited.", {}
        count += 1
    return (count, None, {"hash": hash, "seal": seal}) if seal else (count, f"Events after {count} were removed.", {})


def _text(line: Json) -> str:
    return json.dumps(line, separators=(",", ":"))


def _hash(previous: str, line: Json) -> str:
    return hashlib.sha256((previous + _text(line)).encode()).hexdigest()


def _seal(vault: Vault, hash: str) -> str:
    return vault.mac("export", hash.encode()).hex()
