"""A master key wraps each tenant's data key, and a data key encrypts all that the tenant stores."""

import hmac
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gateway.errors import BadInput, Unavailable
from gateway.typed_files import read_text


def damaged(what: str) -> Unavailable:
    return Unavailable("DATA_DAMAGED", f"The stored {what} is damaged or was altered.", "Restore it from a backup.")


class Key:
    """`place` says where a ciphertext belongs, so that it cannot be moved to another row."""

    def __init__(self, secret: bytes | None = None) -> None:
        self.secret = secret or os.urandom(32)

    def mac(self, purpose: str, data: bytes) -> bytes:
        return hmac.digest(self._derive("mac " + purpose), data, "sha256")

    def seal(self, place: str, plain: bytes) -> bytes:
        # A key for each place keeps every key far below the number of random nonces that GCM allows.
        nonce = os.urandom(12)
        return nonce + AESGCM(self._derive("seal " + place)).encrypt(nonce, plain, None)

    def open(self, place: str, sealed: bytes) -> bytes:
        try:
            return AESGCM(self._derive("seal " + place)).decrypt(sealed[:12], sealed[12:], None)
        except (InvalidTag, ValueError):
            raise damaged(place) from None

    def encryptor(self, place: str) -> Cobblestone256Encryptor:
        return Cobblestone256Encryptor(self._derive("stream"), place.encode())

    def decryptor(self, place: str) -> Cobblestone256Decryptor:
        return Cobblestone256Decryptor(self._derive("stream"), place.encode())

    def _derive(self, label: str) -> bytes:
        return hmac.digest(self.secret, label.encode(), "sha256")


class MasterKeys:
    """A file of keys in hex, one a line. The first wraps and any unwraps, so a rotation can stop at any point."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> list[Key]:
        hint = "Set SMARTPERFETTO_MASTER_KEY_FILE to the data's key. For new data, `openssl rand -hex 32` makes one."
        try:
            secrets = [bytes.fromhex(line) for line in read_text(self.path).split()]
        except BadInput as error:
            raise Unavailable("MASTER_KEY_UNREADABLE", error.message, hint) from None
        except ValueError:
            secrets = []
        if {len(secret) for secret in secrets} != {32}:
            message = f"{self.path} does not hold a master key, which is 64 hexadecimal digits."
            raise Unavailable("MASTER_KEY_UNREADABLE", message, hint)
        return [Key(secret) for secret in secrets]

    def write(self, keys: list[Key]) -> None:
        try:
            with replacing(self.path) as file:
                file.writelines(f"{key.secret.hex()}\n".encode() for key in keys)
        except OSError as error:
            hint = "Where the file is read-only, put a new key on its first line and run `smp master-key rewrap`."
            raise Unavailable("MASTER_KEY_UNWRITABLE", f"Cannot write {self.path}: {error.strerror}.", hint) from None

    def wrap(self, place: str, key: Key) -> bytes:
        return self.read()[0].seal(f"key of {place}", key.secret)

    def unwrap(self, place: str, wrapped: bytes) -> Key:
        for master in self.read():
            try:
                return Key(master.open(f"key of {place}", wrapped))
            except Unavailable:
                continue
        hint = "Set SMARTPERFETTO_MASTER_KEY_FILE to the key that the data was stored with."
        raise Unavailable("WRONG_MASTER_KEY", f"The master key in {self.path} does not open this data.", hint)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file whole or not at all. A new file is private; one that is replaced keeps its owner and mode."""
    path = path.resolve()
    descriptor, name = tempfile.mkstemp(prefix=f"{path.name}.", suffix=".part", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if path.exists():
                old = path.stat()
                os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, old.st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(name).replace(path)
        sync_folder(path.parent)
    finally:
        Path(name).unlink(missing_ok=True)


def sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
