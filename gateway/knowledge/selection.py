"""Which files of a folder or an archive belong in a source."""

import math
import re
import time
from collections import Counter
from fnmatch import translate

from gateway.errors import BadInput, TooLarge
from gateway.knowledge.gitignore import Gitignore

MAX_ENTRIES = 200_000
MAX_FILES = 100_000
MAX_FILE_BYTES = 1 << 20
MAX_TEXT_BYTES = 256 << 20
MAX_PATH_CHARS = 512
MAX_IGNORE_LINES = 20_000
MAX_INDEXING_S = 300

_TOOLING = {".git", ".hg", ".svn", "__MACOSX"}
_SECRET_NAMES = (
    ".ssh .aws .gnupg .kube .docker .env .env.* *.env .envrc .netrc .npmrc .pypirc .pgpass .htpasswd .git-credentials "
    "id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p8 *.pk8 *.p12 *.pfx *.ppk *.jks *.keystore *.tfstate* "
    "*.tfvars google-services.json googleservice-info.plist local.properties key.properties keystore.properties "
    "signing.properties service?account*.json client_secret*.json"
)
_SECRET_NAME = re.compile("|".join(map(translate, _SECRET_NAMES.split())), re.IGNORECASE)
#: For files alone: a package may well be called credentials.
_SECRET_FILE = re.compile(r"\.?(?:secrets?|credentials?)(?:\.(?:json|ya?ml|toml|ini|xml|txt|properties))?", re.I)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----")


def too_large(what: str) -> TooLarge:
    return TooLarge("SOURCE_TOO_LARGE", f"The source has {what}.", "Register a part of it, or add to its .gitignore.")


class Selection:
    """Paths are relative and use "/". A folder's path ends with one, and the top folder's is empty."""

    def __init__(self) -> None:
        self.files = self.text_bytes = 0
        #: By reason. A folder that is left out whole counts once.
        self.skipped: Counter[str] = Counter()
        #: Where the source lies in its repository, whose .gitignore files also apply.
        self.base = ""
        #: By the monotonic clock. It holds for entries that are left out too, and another thread may move it.
        self.deadline = math.inf
        self._rules: dict[str, Gitignore] = {}
        self._folders: dict[str, str | None] = {"": None}
        self._entries = self._rule_count = self._rule_bytes = 0

    def add_rules(self, folder: str, gitignore: bytes) -> None:
        """`folder` includes `base`. Call before asking about anything in it."""
        lines = re.split(r"[\r\n]+", gitignore.decode("utf-8-sig", "replace"))
        self._rule_count += len(lines)
        self._rule_bytes += len(gitignore)
        if self._rule_count > MAX_IGNORE_LINES or self._rule_bytes > MAX_FILE_BYTES:
            raise too_large(f"over {MAX_IGNORE_LINES:,} lines or {MAX_FILE_BYTES >> 20} MB of .gitignore rules")
        self._rules[folder] = Gitignore(f"{folder}.gitignore", lines)

    def forget_rules(self) -> None:
        self._rules.clear()

    def ignored(self, path: str) -> bool:
        """`path` includes `base`. The nearest .gitignore that names it decides."""
        for cut in reversed([0, *(slash.end() for slash in re.finditer("/(?=.)", path))]):
            rules = self._rules.get(path[:cut])
            if rules and (verdict := rules.ignores(path[cut:])) is not None:
                return verdict
        return False

    def wants(self, path: str, size: int = 0, regular: bool = True) -> bool:
        """Judge an entry before it is read."""
        if time.monotonic() > self.deadline:
            raise too_large(f"more than can be indexed in {MAX_INDEXING_S} s")
        self._entries += 1
        if self._entries > MAX_ENTRIES:
            raise too_large(f"over {MAX_ENTRIES:,} entries")
        reason = self._by_name(path) or ("link" if not regular else "large" if size > MAX_FILE_BYTES else None)
        return not self.skips(reason)

    def text(self, data: bytes) -> str | None:
        """A wanted file's text, with "\\n" ending each line, unless its content rules it out."""
        if self.skips("binary" if b"\0" in data else "secret" if _PRIVATE_KEY.search(data) else None):
            return None
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            self.skips("not UTF-8")
            return None
        self.files, self.text_bytes = self.files + 1, self.text_bytes + len(data)
        if self.files > MAX_FILES or self.text_bytes > MAX_TEXT_BYTES:
            raise too_large(f"over {MAX_FILES:,} files or {MAX_TEXT_BYTES >> 20} MB of text")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def skips(self, reason: str | None) -> bool:
        self.skipped.update([reason] if reason else [])
        return bool(reason)

    def require_files(self) -> None:
        if not self.files:
            left = ", ".join(f"{count} {reason}" for reason, count in self.skipped.items()) or "nothing"
            message = f"The source has no text file to index (left out: {left})."
            raise BadInput("SOURCE_EMPTY", message, "Check the path and its .gitignore.")

    def _by_name(self, path: str) -> str | None:
        if len(path) > MAX_PATH_CHARS or "\\" in path or not path.replace("\u3000", " ").isprintable():
            return "odd name"
        parent, slash, name = path.removesuffix("/").rpartition("/")
        if (folder := parent + slash) not in self._folders:
            if len(self._folders) > MAX_ENTRIES:
                raise too_large(f"over {MAX_ENTRIES:,} entries")
            self._folders[folder] = self._by_name(folder)
        if self._folders[folder]:
            return self._folders[folder]
        if _SECRET_NAME.match(name) or (_SECRET_FILE.fullmatch(name) and not path.endswith("/")):
            return "secret"
        return "ignored" if name in _TOOLING or self.ignored(self.base + path) else None
