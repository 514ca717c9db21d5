"""Compile policies/seccomp.json, which is in Docker's format, to the BPF program that bubblewrap takes."""

import ctypes
import json
import tempfile
from functools import cache

from gateway.errors import Unavailable
from gateway.sandbox.recipe import SECCOMP

# From seccomp.h.
ACTIONS = {"SCMP_ACT_ALLOW": 0x7FFF0000, "SCMP_ACT_ERRNO": 0x00050000}
OPERATORS = {"SCMP_CMP_EQ": 4, "SCMP_CMP_MASKED_EQ": 7}


class Comparison(ctypes.Structure):
    _fields_ = (("index", ctypes.c_uint), ("op", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64))


@cache
def program() -> bytes:
    """For this machine's own architecture; a call made as any other kills the caller."""
    try:
        library = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        raise Unavailable("SANDBOX_UNAVAILABLE", "libseccomp is not installed.", "Install libseccomp2.") from None
    profile = json.loads(SECCOMP.read_text())
    default = ACTIONS[profile["defaultAction"]] | profile["defaultErrnoRet"]
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ctypes.c_uint32(default)))
    try:
        for rule in profile["syscalls"]:
            action = ACTIONS[rule["action"]] | rule.get("errnoRet", 0)
            tests = [
                Comparison(test["index"], OPERATORS[test["op"]], test["value"], test.get("valueTwo", 0))
                for test in rule.get("args", ())
            ]
            for name in rule["names"]:
                # A call that this libseccomp or architecture does not know stays refused.
                if action != default and (number := library.seccomp_syscall_resolve_name(name.encode())) >= 0:
                    array = (Comparison * len(tests))(*tests)
                    _must(library.seccomp_rule_add_array(context, ctypes.c_uint32(action), number, len(tests), array))
        with tempfile.TemporaryFile() as file:
            _must(library.seccomp_export_bpf(context, file.fileno()))
            file.seek(0)
            return file.read()
    finally:
        library.seccomp_release(context)


def _must(status: int) -> None:
    if status < 0:
        raise Unavailable("SANDBOX_UNAVAILABLE", f"libseccomp refused {SECCOMP} ({status}).", "Restore that file.")
