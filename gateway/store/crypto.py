"""A master key wraps each tenant's data key, and a data key encrypts all that the tenant stores."""

import hmac
import os
from pathlib import Path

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
        try:
            secrets = [bytes.fromhex(line) for line in read_text(self.path).split()]
        except ValueError:
            secrets = []
        if {len(secret) for secret in secrets} != {32}:
            message = f"{self.path} does not hold a master key, which is 64 hexadecimal digits."
            raise BadInput("INVALID_MASTER_KEY", message, "Make one with `openssl rand -hex 32`.")
        return [Key(secret) for secret in secrets]

    def write(self, keys: list[Key]) -> None:
        new = self.path.with_name(self.path.name + ".new")
        with open(new, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.writelines(key.secret.hex() + "\n" for key in keys)
            file.flush()
            os.fsync(file.fileno())
        new.replace(self.path)
        sync_folder(self.path.parent)

    def wrap(self, tenant: str, key: Key) -> bytes:
        return self.read()[0].seal(f"key of {tenant}", key.secret)

    def unwrap(self, tenant: str, wrapped: bytes) -> Key:
        for master in self.read():
            try:
                return Key(master.open(f"key of {tenant}", wrapped))
            except Unavailable:
                continue
        hint = "Set SMARTPERFETTO_MASTER_KEY_FILE to the key that the data was stored with."
        raise Unavailable("WRONG_MASTER_KEY", f"The master key in {self.path} does not open this data.", hint)


def sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
