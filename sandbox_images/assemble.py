"""`assemble.py ROOT` turns ROOT, which holds app/, into a whole root file system.

It adds the Python that runs it, and the shared libraries that Python and app/ need, and nothing else: no shell and
no package manager. Docker runs it in the base image, and bubblewrap on the host.
"""

import compileall
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

LEFT_OUT = """
    site-packages dist-packages sitecustomize* ensurepip venv distutils lib2to3 config-* pydoc_data *.opt-?.pyc
    test tests _test* _xx* xx* idlelib tkinter turtle* _tkinter* readline* _curses* _dbm* _gdbm* nis.*
""".split()  # noqa: SIM905
ETC = {
    "passwd": "sandbox:x:10001:10001::/tmp:/none\n",
    "group": "sandbox:x:10001:\n",
    "hosts": "127.0.0.1 localhost sandbox\n",
}


def add_python(root: Path) -> list[Path]:
    """Returns the originals of its compiled parts, whose libraries can be found only from where they are."""
    program = Path(sys.executable).resolve()
    library = Path(sysconfig.get_path("stdlib"))
    copy = root / "usr" / sys.platlibdir / library.name
    shutil.copytree(library, copy, ignore=shutil.ignore_patterns(*LEFT_OUT), ignore_dangling_symlinks=True)
    (root / "usr/bin").mkdir()
    shutil.copy(program, root / "usr/bin/python3")
    return [program, *(library / module.relative_to(copy) for module in copy.rglob("*.so"))]


def add_libraries(root: Path, programs: list[Path]) -> None:
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    needed = {Path(path) for path in re.findall(r"^\t(?:\S+ => )?(/.+) \(0x", listing, re.MULTILINE)}
    # The loader searches libc's folder with no cache or variable to tell it.
    searched = next(path.parent for path in needed if path.name == "libc.so.6")
    for path in sorted(needed):
        if not path.is_relative_to(root):
            place = path.parent if path.name.startswith("ld-") else searched
            (root / place.relative_to("/")).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, root / place.relative_to("/") / path.name)


def is_elf(path: Path) -> bool:
    if path.suffix in (".py", ".js", ".ts", ".map") or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def main(root: Path) -> None:
    add_libraries(root, add_python(root) + [path for path in (root / "app").rglob("*") if is_elf(path)])
    for folder in ("app/inside", "app/runtimes", "dev", "etc", "proc", "tmp"):
        (root / folder).mkdir(exist_ok=True)
    for name, text in ETC.items():
        (root / "etc" / name).write_text(text)
    # The root is read-only, so what is not compiled now is compiled at every start.
    compileall.compile_dir(root, quiet=2, workers=0, stripdir=str(root), prependdir="/", rx=re.compile("node_modules"))
    subprocess.run(["chmod", "-R", "a+rX,go-w", root], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
