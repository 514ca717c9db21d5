"""Reads a zip, tar or tar.gz archive that is held in memory. Nothing is extracted, so no entry can lead anywhere."""

import gzip
import io
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from gateway.errors import BadInput, TooLarge
from gateway.knowledge.selection import MAX_ENTRIES, MAX_FILE_BYTES, Selection, too_large

MAX_ARCHIVE_BYTES = 128 << 20
MAX_UNPACKED_BYTES = 1 << 30
#: Of one tar entry's headers, which the library would read whole, whatever size they claim.
MAX_HEADER_BYTES = 16 << 10

_FORMATS = "Send a zip, tar or tar.gz file with names in UTF-8, as `git archive -o source.zip HEAD` makes."


@dataclass(frozen=True)
class _Entry:
    name: str
    size: int
    regular: bool
    read: Callable[[], bytes]


def archive_too_large() -> TooLarge:
    return too_large(f"an archive of over {MAX_ARCHIVE_BYTES >> 20} MB")


def pack(files: Iterable[tuple[str, str]]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path, text in files:
            archive.writestr(path, text)
    return packed.getvalue()


def read_archive(data: bytes, selection: Selection) -> Iterator[tuple[str, str]]:
    """The path and text of each selected file. A first pass checks the limits and finds every .gitignore."""
    entries = _zip if data.startswith((b"PK\x03\x04", b"PK\x05\x06")) else _tar
    try:
        for path, entry in _checked(entries(data)):
            if f"/{path}".endswith("/.gitignore") and entry.regular:
                selection.add_rules(path.removesuffix(".gitignore"), entry.read())
        for path, entry in _checked(entries(data)):
            if selection.wants(path, entry.size, entry.regular) and (text := selection.text(entry.read())) is not None:
                yield path, text
    except (
        zipfile.BadZipFile,
        tarfile.TarError,
        zlib.error,
        EOFError,
        OSError,
        ValueError,
        RuntimeError,
        OverflowError,
    ):
        raise _invalid("is damaged, encrypted or of another format") from None


def _invalid(what: str) -> BadInput:
    return BadInput("INVALID_ARCHIVE", f"The archive {what}.", _FORMATS)


def _checked(entries: Iterator[_Entry]) -> Iterator[tuple[str, _Entry]]:
    unpacked, seen = 0, set()
    for count, entry in enumerate(entries, 1):
        unpacked += entry.size + len(entry.name)
        if entry.size < 0 or unpacked > MAX_UNPACKED_BYTES or count > MAX_ENTRIES:
            raise too_large(f"over {MAX_ENTRIES:,} entries or {MAX_UNPACKED_BYTES >> 20} MB when unpacked")
        parts = entry.name.replace("\\", "/").split("/")
        if ".." in parts or (not parts[0] and len(parts) > 1) or parts[0][1:] == ":":
            raise _invalid(f"has an entry that leads outside it: {entry.name[:200]!r}")
        if parts[-1] not in ("", "."):
            path = "/".join(part for part in parts if part not in ("", "."))
            if hash(path) in seen:
                raise _invalid(f"holds {path[:200]!r} twice")
            seen.add(hash(path))
            yield path, entry


def _zip(data: bytes) -> Iterator[_Entry]:
    if data.count(b"PK\x01\x02") > MAX_ENTRIES:  # before the library makes an object of each
        raise too_large(f"over {MAX_ENTRIES:,} entries")

    def read(member: zipfile.ZipInfo) -> bytes:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without bound
            raise _invalid("uses a compression other than deflate")
        with archive.open(member) as file:
            return file.read(MAX_FILE_BYTES)

    with zipfile.ZipFile(io.BytesIO(data), metadata_encoding="utf-8") as archive:
        if sum(member.compress_size for member in archive.infolist()) > len(data):
            raise _invalid("has entries that overlap")
        for member in archive.infolist():
            regular = stat.S_IFMT(member.external_attr >> 16) in (0, stat.S_IFREG)
            yield _Entry(member.filename, member.file_size, regular, partial(read, member))


class _Headers(io.RawIOBase):
    """The stream as tarfile sees it: it may seek, but read only a little at each entry."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self.stream, self.left = stream, MAX_HEADER_BYTES

    def read(self, size: int = -1) -> bytes:
        self.left -= size
        if size < 0 or self.left < 0:
            raise _invalid(f"has an entry with over {MAX_HEADER_BYTES >> 10} KB of headers")
        return self.stream.read(size)

    def seek(self, offset: int, whence: int = 0) -> int:
        if offset > 2 * MAX_UNPACKED_BYTES:
            raise too_large(f"over {MAX_UNPACKED_BYTES >> 20} MB when unpacked")
        return self.stream.seek(offset)

    def tell(self) -> int:
        return self.stream.tell()


def _tar(data: bytes) -> Iterator[_Entry]:
    stream = gzip.GzipFile(fileobj=io.BytesIO(data)) if data.startswith(b"\x1f\x8b") else io.BytesIO(data)
    with stream, _Headers(stream) as headers, tarfile.TarFile(fileobj=headers, encoding="utf-8") as archive:
        while member := archive.next():
            if archive.offset < stream.tell():
                raise _invalid("has entries that overlap")
            # The library would keep these for every entry.
            archive.members, archive.pax_headers, headers.left = [], {}, MAX_HEADER_BYTES  # type: ignore[attr-defined]
            read = partial(stream.read, min(member.size, MAX_FILE_BYTES))
            yield _Entry(
                member.name + "/" * member.isdir(), member.size, member.isreg() and not member.issparse(), read
            )
        if stream.read(1) != b"\0":  # the library takes a damaged or missing header for the end
            raise _invalid("is cut short or damaged")
