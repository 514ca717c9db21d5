"""Reads a folder through descriptors and follows no link, so nothing leads outside it, even if swapped meanwhile."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gateway.errors import BadInput
from gateway.knowledge.selection import MAX_FILE_BYTES, Selection


def read_folder(root: Path, folder: Path, selection: Selection) -> Iterator[tuple[str, str]]:
    """The path and text of each selected file. `folder` lies under `root`, and nothing above `root` is read."""
    try:
        steps = Path(os.path.realpath(folder)).relative_to(root).parts
        repository = max(
            (n for n in range(len(steps) + 1) if os.path.lexists(root.joinpath(*steps[:n], ".git"))), default=len(steps)
        )
        with ExitStack() as stack:
            here = stack.enter_context(_opened(str(root), None, os.O_DIRECTORY))
            for depth, step in enumerate(steps):
                if depth >= repository:
                    _read_rules(here, selection.base, selection)
                    selection.base += f"{step}/"
                    if selection.ignored(selection.base):  # it was named all the same, so only its own rules apply
                        selection.forget_rules()
                here = stack.enter_context(_opened(step, here, os.O_DIRECTORY))
            yield from _walk(here, "", selection)
    except (OSError, ValueError) as error:
        message = f"Cannot read the folder {folder}: {getattr(error, 'strerror', 'it has moved')}."
        raise BadInput("FOLDER_UNREADABLE", message, "Check the path.") from None


def _walk(here: int, prefix: str, selection: Selection) -> Iterator[tuple[str, str]]:
    _read_rules(here, selection.base + prefix, selection)
    with os.scandir(here) as entries:
        for entry in entries:
            path = prefix + entry.name
            try:
                if entry.is_dir(follow_symlinks=False):
                    if selection.wants(path + "/"):
                        with _opened(entry.name, here, os.O_DIRECTORY) as below:
                            yield from _walk(below, path + "/", selection)
                    continue
                status = entry.stat(follow_symlinks=False)
                wanted = selection.wants(path, status.st_size, stat.S_ISREG(status.st_mode))
                if wanted and (text := selection.text(_read(entry.name, here))) is not None:
                    yield path, text
            except OSError:
                selection.skips("unreadable")


def _read_rules(here: int, folder: str, selection: Selection) -> None:
    """If they are there and cannot be read, this raises: the folder must not be indexed without them."""
    with suppress(FileNotFoundError):
        if stat.S_ISREG(os.lstat(".gitignore", dir_fd=here).st_mode):  # nor does git follow a link
            selection.add_rules(folder, _read(".gitignore", here))


def _read(name: str, here: int) -> bytes:
    with _opened(name, here, os.O_NONBLOCK) as descriptor, open(descriptor, "rb", closefd=False) as file:
        return file.read(min(os.fstat(descriptor).st_size, MAX_FILE_BYTES))


@contextmanager
def _opened(name: str, here: int | None, flags: int) -> Iterator[int]:
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | flags, dir_fd=here)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
