# ruff: noqa: PTH103, PTH110, PTH112, PTH120, PTH123, PTH208, PTH211
"""A process confines itself, just before it becomes its program: by namespaces, or by Landlock.

This runs at every start, so it imports only what it must. Rules give each real path an access, and the rule for the
deepest path decides.
"""

import ctypes
import os
import sys

HIDDEN, READ, WRITE = range(3)

_NEW_USER_AND_MOUNTS = 0x10020000
_HERE, _RECURSIVE = -100, 0x8000
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR, _CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 428, 429, 442, 444, 445, 446
_NO_NEW_PRIVS, _CHILD_SUBREAPER = 38, 36
# What root needs to install packages: chown, dac_override, fowner, fsetid, kill, setgid, setuid and net_bind_service.
# And setfcap, for a CLI's own sandbox. With the others it could lift a mount or read an environment.
_KEPT_CAPABILITIES = sum(1 << number for number in (0, 1, 3, 4, 5, 6, 7, 10, 31))

_WRITE_FILE, _READ_FILE, _TRUNCATE = 1 << 1, 1 << 2, 1 << 14
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))

_libc = ctypes.CDLL(None, use_errno=True)


def adopt_orphans() -> None:
    """A daemon that a descendant starts then stays in this process's tree."""
    if sys.platform == "linux":
        _call("prctl", _CHILD_SUBREAPER, 1, 0, 0, 0)


def by_namespaces(rules: dict[str, int], links: dict[str, str], copies: dict[str, str]) -> None:
    """`links` are made again inside hidden folders. Each file in `copies` is covered by its copy."""
    _unshare()
    rules = {path: access for path, access in sorted(rules.items()) if os.path.exists(path)}
    changes = {path: access for path, access in rules.items() if path != "/" and access != _around(path, rules)}
    # Taken first, since the mounts that follow cover them.
    trees = {path: _clone(path) for path, access in changes.items() if access != HIDDEN}
    for original, copy in copies.items():
        _attach(_clone(copy), original)
    if rules["/"] == READ:
        _make_read_only("/", _RECURSIVE)
    masks = []
    for path, access in changes.items():
        if access != HIDDEN:
            if not os.path.exists(path):
                _make_mount_point(path, trees[path])
            _attach(trees[path], path)
        elif os.path.isdir(path):
            _call("mount", b"postbell", os.fsencode(path), b"tmpfs", 0, b"mode=755")
            masks.append(path)
        else:
            _attach(_clone("/dev/null"), path)
        if access == READ:
            _make_read_only(path, _RECURSIVE)
    for link, target in links.items():
        if not os.path.lexists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(target, link)
    for path in masks:
        _make_read_only(path, 0)
    _drop_privileges()


def by_landlock(rules: dict[str, int]) -> None:
    """Landlock can only allow, and what it allows covers all below. So it allows what lies beside each barred path."""
    version = _call("syscall", _CREATE_RULESET, 0, 0, 1)
    if version < 2:
        raise OSError(0, "this kernel's Landlock would forbid moving a file to another folder")
    write_file = _WRITE_FILE | (_TRUNCATE if version > 2 else 0)
    ruleset = _call("syscall", _CREATE_RULESET, _words(_READ_FILE | write_file | _CHANGE_FOLDER), 8, 0)
    allowed: dict[str, int] = {}
    for needed, rights in ((READ, _READ_FILE), (WRITE, write_file | _CHANGE_FOLDER)):
        barred = [path for path, access in rules.items() if access < needed]
        for path in [part for top, access in rules.items() if access >= needed for part in _beside(top, barred)]:
            allowed[path] = allowed.get(path, 0) | rights
    for path, rights in allowed.items():
        try:
            place = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        rule = _words(rights if _is_folder(place) else rights & ~_CHANGE_FOLDER) + place.to_bytes(4, sys.byteorder)
        _call("syscall", _ADD_RULE, ruleset, 1, rule, 0)
        os.close(place)
    _drop_privileges()
    _call("syscall", _RESTRICT_SELF, ruleset, 0)


def _beside(top: str, barred: list[str]) -> list[str]:
    """The largest parts of `top` that hold nothing barred."""
    if top in barred:
        return []
    prefix = top.rstrip("/") + "/"
    if not (below := [path for path in barred if path.startswith(prefix)]):
        return [top]
    onward = {path.removeprefix(prefix).partition("/")[0] for path in below}
    names = os.listdir(top) if os.path.isdir(top) and os.access(top, os.R_OK) else []
    clear = [prefix + name for name in names if name not in onward]
    return clear + [part for name in onward for part in _beside(prefix + name, below)]


def _around(path: str, rules: dict[str, int]) -> int:
    while (path := os.path.dirname(path)) not in rules:
        pass
    return rules[path]


def _unshare() -> None:
    user, group, me = os.geteuid(), os.getegid(), os.getpid()
    if user == 0:
        # Root keeps its hold on other users' files only if they are mapped too, which must be done from outside.
        waiting, entered = os.pipe()
        if (mapper := os.fork()) == 0:
            try:
                os.close(entered)
                os.read(waiting, 1)
                for name in ("uid_map", "gid_map"):
                    with open(f"/proc/self/{name}", "rb") as ours:
                        ranges = [b"%s %s %s\n" % (start, start, size) for start, _, size in map(bytes.split, ours)]
                    _put(f"/proc/{me}/{name}", b"".join(ranges))
                os._exit(0)
            finally:
                os._exit(1)
        _call("unshare", _NEW_USER_AND_MOUNTS)
        os.close(entered)
        if os.waitpid(mapper, 0)[1] == 0:
            return
    else:
        _call("unshare", _NEW_USER_AND_MOUNTS)
    _put("/proc/self/setgroups", b"deny")
    _put("/proc/self/uid_map", b"%d %d 1" % (user, user))
    _put("/proc/self/gid_map", b"%d %d 1" % (group, group))


def _drop_privileges() -> None:
    _call("prctl", _NO_NEW_PRIVS, 1, 0, 0, 0)
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    _call("capget", header, sets)
    kept = sets[1] & _KEPT_CAPABILITIES if os.geteuid() == 0 else 0
    _call("capset", header, (ctypes.c_uint32 * 6)(kept, kept))


def _clone(path: str) -> int:
    return _call("syscall", _OPEN_TREE, _HERE, os.fsencode(path), 1 | os.O_CLOEXEC | _RECURSIVE)


def _attach(tree: int, path: str) -> None:
    _call("syscall", _MOVE_MOUNT, tree, b"", _HERE, os.fsencode(path), 4)


def _make_read_only(path: str, flags: int) -> None:
    _call("syscall", _MOUNT_SETATTR, _HERE, os.fsencode(path), flags, _words(1, 0, 0, 0), 32)


def _make_mount_point(path: str, tree: int) -> None:
    os.makedirs(path if _is_folder(tree) else os.path.dirname(path), exist_ok=True)
    if not _is_folder(tree):
        os.close(os.open(path, os.O_CREAT))


def _is_folder(descriptor: int) -> bool:
    return os.fstat(descriptor).st_mode & 0o170000 == 0o040000


def _put(path: str, content: bytes) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(content)


def _words(*numbers: int) -> bytes:
    return b"".join(number.to_bytes(8, sys.byteorder) for number in numbers)


def _call(function: str, *arguments: object) -> int:
    result: int = getattr(_libc, function)(*(ctypes.c_long(one) if isinstance(one, int) else one for one in arguments))
    if result < 0:
        name = f"system call {arguments[0]}" if function == "syscall" else function
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result
