"""Folders and archives must give the same files."""

import gzip
import io
import os
import stat
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.errors import GatewayError
from gateway.knowledge import archive, selection
from gateway.knowledge.archive import read_archive
from gateway.knowledge.folder import read_folder
from gateway.knowledge.selection import Selection


def write(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(data := io.BytesIO(), "w", compression) as packed:
        for path, content in files.items():
            packed.writestr(path, content)
    return data.getvalue()


def tarred(files, *others, mode="w:gz"):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=mode) as packed:
        for path, content in files.items():
            packed.addfile(member(path, size=len(content)), io.BytesIO(content))
        for other in others:
            packed.addfile(other)
    return data.getvalue()


def member(name, **fields):
    entry = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(entry, field, value)
    return entry


def unpacked(data):
    return dict(read_archive(data, Selection()))


@pytest.fixture(params=["folder", "zip", "tar", "tar.gz"])
def read(request, tmp_path):
    return {
        "folder": lambda files: dict(read_folder(tmp_path, write(tmp_path, files), Selection())),
        "zip": lambda files: unpacked(zipped(files)),
        "tar": lambda files: unpacked(tarred({f"./{path}": data for path, data in files.items()}, mode="w")),
        "tar.gz": lambda files: unpacked(tarred(files)),
    }[request.param]


def test_nested_gitignore_files(read):
    kept = ["a.kt", "app/keep.log", "lib/local.txt", "app/src/top.txt", "doc/build"]
    ignored = ["x.log", "app/x.log", "build/a.kt", "app/build/keep.log", "app/local.txt", "top.txt", ".git/config"]
    rules = {
        ".gitignore": b"\xef\xbb\xbf*.log\r\nbuild/\r\n/top.txt\r\n[z-a]\r\n!\r\n",
        "app/.gitignore": b"!keep.log\nlocal.txt",
    }
    assert set(read(dict.fromkeys(kept + ignored, b"x") | rules)) == {*kept, *rules}


def test_binaries_and_secret_files_are_left_out(read):
    names = [".env", "a/.env.prod", "release.JKS", "local.properties", "app/google-services.json", ".ssh/config"]
    files = dict.fromkeys([*names, "res/secrets.xml", "line\nbreak.kt"], b"x")
    files |= {"a.png": b"\x89PNG\0", "gbk.txt": "启动".encode("gbk"), "big.txt": b"x" * (selection.MAX_FILE_BYTES + 1)}
    files["notes.txt"] = b"-----BEGIN OPENSSH PRIVATE KEY-----\n"
    assert read(files | {"credentials/Secrets.kt": b"x"}) == {"credentials/Secrets.kt": "x"}


@pytest.mark.parametrize("saved", [b"a\nb\n", b"a\r\nb\r\n", b"\xef\xbb\xbfa\r\nb\n", b"a\rb\r"])
def test_lines_are_the_same_however_a_file_was_saved(read, saved):
    assert read({"文档/说 明.md": saved}) == {"文档/说 明.md": "a\nb\n"}


def test_a_pattern_with_many_stars_ends(read):
    assert "a" * 200 in read({".gitignore": b"*a" * 30 + b"*b", "a" * 200: b"x"})


rule = st.builds(
    lambda negated, anchored, parts, folder: negated + anchored + "/".join(parts) + folder,
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "", "/"]),
    st.lists(
        st.sampled_from(["a", "b", "*", "**", "*.x", "f.?", "[ab]", "[!a]", "a*", "f.[[:lower:]]", "\\a", "b "]),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from(["", "", "/"]),
)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    paths = [f"{folder}{name}" for folder in ("", "a/", "b/", "a/a/", "a/b/", "a/b/a/") for name in ("f.x", "f.y")]
    folder = write(tmp_path_factory.mktemp("repository"), dict.fromkeys([*paths, "b/a"], b"x"))
    subprocess.run(["git", "init", "-q", folder], check=True)
    return folder


@settings(max_examples=150)
@given(st.lists(rule, max_size=4), st.lists(rule, max_size=3))
def test_gitignore_agrees_with_git(repository, outer, inner):
    write(repository, {".gitignore": "\n".join(outer).encode(), "a/.gitignore": "\n".join(inner).encode()})
    command = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore"]
    listed = subprocess.run(command, cwd=repository, capture_output=True, text=True, check=True).stdout.split()
    assert set(dict(read_folder(repository, repository, Selection()))) == set(listed), (outer, inner)


def test_a_folder_inside_a_repository_obeys_the_rules_above_it(tmp_path):
    files = {".git/HEAD": b"", ".gitignore": b"/app/keys.kt\nvendor/\n*.c", "app/keys.kt": b"x", "app/a.kt": b"x"}
    write(tmp_path, files | {"vendor/a.c": b"x"})
    assert set(dict(read_folder(tmp_path, tmp_path / "app", Selection()))) == {"a.kt"}
    assert set(dict(read_folder(tmp_path, tmp_path / "vendor", Selection()))) == {"a.c"}


def test_no_link_or_pipe_is_followed(tmp_path):
    write(tmp_path, {"outside/a.txt": b"outside", "source/a.kt": b"x"})
    source, chosen = tmp_path / "source", Selection()
    (source / "file").symlink_to("../outside/a.txt")
    (source / "folder").symlink_to("../outside")
    (source / ".gitignore").symlink_to("../outside/a.txt")
    os.mkfifo(source / "pipe")
    assert dict(read_folder(source, source, chosen)) == {"a.kt": "x"}
    assert chosen.skipped == {"link": 4}
    with pytest.raises(GatewayError, match="Cannot read"):
        list(read_folder(source, source / "folder", Selection()))


def test_a_file_swapped_for_a_link_after_it_was_judged(tmp_path):
    write(tmp_path, {"outside/a.kt": b"outside", "source/a.kt": b"x", "source/b/a.kt": b"x"})

    class Swapping(Selection):
        def wants(self, path, *rest):
            entry = tmp_path / "source" / path
            entry.rename(tmp_path / entry.name)
            entry.symlink_to(tmp_path / "outside" / ("" if path.endswith("/") else path))
            return super().wants(path, *rest)

    assert dict(read_folder(tmp_path, tmp_path / "source", Swapping())) == {}


def test_links_in_archives_are_left_out():
    links = [member(f"l{kind}", type=kind, linkname="../a") for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE)]
    assert unpacked(tarred({"a": b"x"}, *links, member("d", type=tarfile.DIRTYPE))) == {"a": "x"}
    link = zipfile.ZipInfo("link")
    link.external_attr = stat.S_IFLNK << 16
    assert unpacked(zipped({"d\\a": b"x", link: b"../a"})) == {"d/a": "x"}


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize("name", ["../a", "b/../../a", "/a", "..\\a", "C:\\a"])
def test_an_entry_that_leads_outside_refuses_the_archive(pack, name):
    with pytest.raises(GatewayError, match="leads outside"):
        unpacked(pack({"fine": b"x", name: b"x"}))


def test_an_archive_that_is_not_whole_is_refused():
    plain = tarred({"a": b"x", ".gitignore": b"a"}, mode="w")
    for data in (b"", b"text" * 999, plain[:1024], gzip.compress(plain)[:60], zipped({"a": b"x"})[:-9]):
        with pytest.raises(GatewayError) as refusal:
            unpacked(data)
        assert refusal.value.code == "INVALID_ARCHIVE"


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (gzip.compress(member("zeros", size=archive.MAX_UNPACKED_BYTES + 1).tobuf()), "when unpacked"),
        (gzip.compress(member("pax", size=1 << 32, type=tarfile.XHDTYPE).tobuf()), "KB of headers"),
        (member("name", size=0, type=tarfile.GNUTYPE_LONGNAME).tobuf() * 2000, "KB of headers"),
        (b"PK\x03\x04" + b"PK\x01\x02" * (selection.MAX_ENTRIES + 1), "entries"),
        (zipped({"a": b"x"}, zipfile.ZIP_BZIP2), "other than deflate"),
        (zipped({"a": b"x", "./a": b"y"}), "twice"),
        (zipped({".gitignore": b"a\n" * (selection.MAX_IGNORE_LINES + 1)}), "rules"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bombs_are_refused_from_their_headers(data, why):
    with pytest.raises(GatewayError, match=why):
        unpacked(data)


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_TEXT_BYTES", "MAX_ENTRIES"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(selection, limit, 2)
    with pytest.raises(GatewayError) as refusal:
        read(dict.fromkeys("abc", b"x"))
    assert refusal.value.code == "SOURCE_TOO_LARGE"


SAMPLE = {"a/b.kt": b"fun main() {}\n", ".gitignore": b"*.log"}


@settings(max_examples=400)
@given(
    st.sampled_from(["zip", "w", "w:gz"]), st.lists(st.tuples(st.integers(0, 1600), st.integers(0, 255)), max_size=4)
)
def test_a_damaged_archive_is_read_or_refused(form, changes):
    data = bytearray(zipped(SAMPLE) if form == "zip" else tarred(SAMPLE, mode=form))
    for at, byte in changes:
        data[at % len(data)] = byte
    try:
        assert not any(Path(path).is_absolute() or ".." in Path(path).parts for path in unpacked(bytes(data)))
    except GatewayError as error:
        assert error.code in ("INVALID_ARCHIVE", "SOURCE_TOO_LARGE")
