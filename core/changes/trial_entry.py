"""Confines this process and then becomes a command: how each command enters a trial.

It is run as a script, by `python -I -S`, so it imports only the standard library.

    trial_entry.py overlay STORE FOLDER... -- COMMAND...    changes to each FOLDER go to STORE
    trial_entry.py protect FOLDER... -- COMMAND...          each FOLDER cannot be changed
"""

import contextlib
import ctypes
import os
import struct
import sys

CANNOT_ENTER = 125

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_RECURSIVE_SLAVE = 0x4000 | 0x80000
_NO_NEW_PRIVILEGES = 38
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every processor
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
_MOVE_BETWEEN_FOLDERS = 1 << 13

_libc = ctypes.CDLL(None, use_errno=True)


def overlay(store: str, folders: list[str]) -> None:
    user, group = os.getuid(), os.getgid()
    options = ""
    if _libc.unshare(_NEW_MOUNTS) != 0:
        _checked(_libc.unshare(_NEW_USERS | _NEW_MOUNTS))
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, content in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(content)
        options = ",userxattr"
    _checked(_libc.mount(None, b"/", None, ctypes.c_ulong(_RECURSIVE_SLAVE), None))
    here = os.getcwd()
    for number, folder in enumerate(folders):
        layers = {"lowerdir": folder}
        layers |= {kind: f"{store}/{number}/{kind}" for kind in ("upperdir", "workdir")}
        for layer in layers.values():
            os.makedirs(layer, exist_ok=True)
        # Named by descriptor, since a comma or a colon in a path would end the option.
        named = (
            f"{kind}=/proc/self/fd/{os.open(path, os.O_PATH)}" for kind, path in layers.items()
        )
        data = (",".join(named) + options).encode()
        _checked(_libc.mount(b"overlay", os.fsencode(folder), b"overlay", ctypes.c_ulong(0), data))
    os.chdir(here)  # or it would still be the folder under the mount


def protect(folders: list[str]) -> None:
    """Landlock only grants, so everything beside the way down to the folders is granted."""
    version = _checked(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1))
    if version < 2:  # the first one forbids every rename between folders
        raise OSError("this kernel's Landlock is too old")
    writing = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    rights = writing | sum(1 << bit for bit in range(4, 13)) | _MOVE_BETWEEN_FOLDERS
    ruleset = _checked(
        _libc.syscall(_CREATE_RULESET, struct.pack("Q", rights), ctypes.c_size_t(8), 0)
    )
    above = {parent for folder in folders for parent in _parents(folder)}
    for parent in above - {each for each in above if _is_below(each, folders)}:
        with contextlib.suppress(OSError), os.scandir(parent) as entries:
            for entry in entries:
                if not (entry.is_symlink() or entry.path in above or entry.path in folders):
                    _grant(ruleset, entry.path, rights if entry.is_dir() else writing)
    _checked(_libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))


def _grant(ruleset: int, path: str, rights: int) -> None:
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_PATH)
        _libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)


def _parents(path: str) -> list[str]:
    parent = os.path.dirname(path)
    return [] if parent == path else [parent, *_parents(parent)]


def _is_below(path: str, folders: list[str]) -> bool:
    return any(each in folders for each in (path, *_parents(path)))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def main(arguments: list[str]) -> int:
    end = arguments.index("--")
    (kind, *folders), command = arguments[:end], arguments[end + 1 :]
    try:
        if kind == "overlay":
            overlay(folders[0], folders[1:])
        else:
            protect(folders)
        for number in (13, 25):  # Python ignores SIGPIPE and SIGXFSZ, and the command would too
            _libc.signal(number, None)
        if command:
            os.execvp(command[0], command)
    except OSError as error:
        print(f"cudafix: {command[0] if command else kind}: {error}", file=sys.stderr)
        return CANNOT_ENTER
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
