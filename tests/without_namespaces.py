"""Run a command as a default Docker container would: a seccomp filter refuses it, and all it starts, new namespaces.

python tests/without_namespaces.py COMMAND [ARGUMENT...]
"""

import ctypes
import errno
import os
import platform
import struct
import sys

UNSHARE, CLONE = {"x86_64": (272, 56), "aarch64": (97, 220)}[platform.machine()]
CLONE3, NEW_USER, LANDLOCK = 435, 0x10000000, 444
LOAD, IF_EQUAL, IF_SET, RETURN, FAIL, ALLOW = 0x20, 0x15, 0x45, 0x06, 0x50000, 0x7FFF0000


def refuse(*calls):
    steps = [(LOAD, 0, 0, 0)]
    for call, error in [(UNSHARE, errno.EPERM), *((call, errno.ENOSYS) for call in (CLONE3, *calls))]:
        steps += [(IF_EQUAL, 0, 1, call), (RETURN, 0, 0, FAIL | error)]
    steps += [(IF_EQUAL, 0, 3, CLONE), (LOAD, 0, 0, 16), (IF_SET, 0, 1, NEW_USER), (RETURN, 0, 0, FAIL | errno.EPERM)]
    code = b"".join(struct.pack("HBBI", *step) for step in [*steps, (RETURN, 0, 0, ALLOW)])
    buffer, prctl = ctypes.create_string_buffer(code), ctypes.CDLL(None).prctl
    assert prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert prctl(22, ctypes.c_ulong(2), struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))) == 0


if __name__ == "__main__":
    nor_landlock = sys.argv[1] == "--nor-landlock"
    refuse(*[LANDLOCK] * nor_landlock)
    os.execvp(sys.argv[1 + nor_landlock], sys.argv[1 + nor_landlock :])
