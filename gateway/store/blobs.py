"""Where large ciphertexts lie: a folder, or an S3 bucket. Calls block."""

import errno
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

from gateway.errors import Unavailable
from gateway.settings import Settings
from gateway.store.crypto import damaged, sync_folder
from gateway.store.database import disk_full

CHUNK_BYTES = 1 << 20


class Writer(Protocol):
    def write(self, data: bytes, /) -> int: ...


class Blobs(Protocol):
    def writer(self, name: str) -> AbstractContextManager[Writer]:
        """The blob is durable once the context exits."""

    def read(self, name: str) -> Iterator[bytes]: ...

    def delete(self, name: str) -> None:
        """A missing blob is no error."""


def open_blobs(settings: Settings) -> Blobs:
    return Bucket(settings) if settings.s3_bucket else Folder(settings.backend_data_dir / "blobs")


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        path.mkdir(exist_ok=True)

    @contextmanager
    def writer(self, name: str) -> Iterator[Writer]:
        try:
            with (self._path / name).open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            sync_folder(self._path)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise disk_full() from None
            raise

    def read(self, name: str) -> Iterator[bytes]:
        try:
            with (self._path / name).open("rb") as file:
                yield from iter(lambda: file.read(CHUNK_BYTES), b"")
        except FileNotFoundError:
            raise damaged(f"blob {name}") from None

    def delete(self, name: str) -> None:
        (self._path / name).unlink(missing_ok=True)


class Bucket:
    def __init__(self, settings: Settings) -> None:
        import obstore.store

        self._obstore = obstore
        given: dict[str, Any] = {
            "endpoint": settings.s3_endpoint,
            "access_key_id": settings.s3_access_key_id,
            "secret_access_key": settings.s3_secret_access_key,
        }
        self._bucket = obstore.store.S3Store(
            settings.s3_bucket,
            region=settings.s3_region,
            client_options={"allow_http": True, "timeout": "1h", "connect_timeout": "5s"},
            retry_config={"max_retries": 3},
            **{name: value for name, value in given.items() if value},
        )

    @contextmanager
    def writer(self, name: str) -> Iterator[Writer]:
        with self._explained(), closing(self._obstore.open_writer(self._bucket, name, max_concurrency=2)) as file:
            yield file

    def read(self, name: str) -> Iterator[bytes]:
        with self._explained():
            try:
                yield from map(bytes, self._obstore.get(self._bucket, name).stream(CHUNK_BYTES))
            except FileNotFoundError:
                raise damaged(f"blob {name}") from None

    def delete(self, name: str) -> None:
        with self._explained():
            self._obstore.delete(self._bucket, name)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (self._obstore.exceptions.BaseError, OSError) as error:
            message = f"The object store failed: {str(error).splitlines()[0]}"
            raise Unavailable("OBJECT_STORE_UNAVAILABLE", message, "Check the SMARTPERFETTO_S3_* settings.") from None
