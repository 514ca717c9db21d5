"""Where large ciphertexts lie: a folder, or an S3 bucket. Calls block."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Protocol

from gateway.errors import Unavailable
from gateway.settings import Settings
from gateway.store.crypto import damaged, sync_folder
from gateway.store.database import disk_full, missing_extra

CHUNK_BYTES = 1 << 20


Writer = Callable[[bytes], object]


class Blobs(Protocol):
    def writer(self, name: str) -> AbstractContextManager[Writer]:
        """Gives a function that appends. The blob is durable once the context exits."""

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
        with self._explained(name), (self._path / name).open("wb") as file:
            yield self._explained(name)(file.write)
            file.flush()
            os.fsync(file.fileno())
            sync_folder(self._path)

    def read(self, name: str) -> Iterator[bytes]:
        with self._explained(name), (self._path / name).open("rb") as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")

    def delete(self, name: str) -> None:
        with self._explained(name):
            (self._path / name).unlink(missing_ok=True)

    @contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise damaged(f"blob {name}") from None
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise disk_full() from None
            message = f"The folder of blobs failed: {error.strerror}."
            raise Unavailable("BLOBS_UNAVAILABLE", message, "Check the data folder and its disk.") from None


class Bucket:
    def __init__(self, settings: Settings) -> None:
        try:
            import obstore.store
        except ImportError:
            raise missing_extra("SMARTPERFETTO_S3_BUCKET", "s3") from None
        self._obstore = obstore
        # Given by a function, the key is used as it is. Otherwise the library mixes in AWS_* variables.
        key: Any = {
            "access_key_id": settings.s3_access_key_id,
            "secret_access_key": settings.s3_secret_access_key,
            "expires_at": None,
        }
        bucket, _, prefix = str(settings.s3_bucket).removeprefix("s3://").strip("/").partition("/")
        self._bucket = obstore.store.S3Store(
            bucket,
            prefix=prefix or None,
            region=settings.s3_region,
            endpoint=(settings.s3_endpoint or f"https://s3.{settings.s3_region}.amazonaws.com").rstrip("/"),
            credential_provider=lambda: key,
            client_options={"allow_http": True, "timeout": "1h", "connect_timeout": "5s"},
            retry_config={"max_retries": 3},
        )

    @contextmanager
    def writer(self, name: str) -> Iterator[Writer]:
        with self._explained(), self._obstore.open_writer(self._bucket, name, max_concurrency=2) as file:
            yield self._explained()(file.write)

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
            raise Unavailable("BLOBS_UNAVAILABLE", message, "Check the SMARTPERFETTO_S3_* settings.") from None
