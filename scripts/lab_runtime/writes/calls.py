"""The system calls that change files, and the seccomp filter that stops a process at each.

All other calls run at full speed. libseccomp knows each processor's numbers for the names.
"""

import ctypes
import os

# Each call's action, then what its arguments are. A `folder` is the descriptor that a relative path starts from.
CALLS = {
    "open": "open path flags",
    "openat": "open folder path flags",
    "openat2": "open folder path flags_address",
    "creat": "open path",
    "link": "link _ path",
    "linkat": "link _ _ folder path",
    "symlink": "link _ path",
    "symlinkat": "link _ folder path",
    "write": "write file",
    "writev": "write file",
    "pwrite64": "write file",
    "pwritev": "write file",
    "pwritev2": "write file",
    "sendfile": "write file",
    "copy_file_range": "write _ _ file",
    "splice": "write _ _ file",
    "fsync": "sync file",
    "fdatasync": "sync file",
    "truncate": "truncate path size",
    "ftruncate": "truncate file size",
    "rename": "rename path new_path",
    "renameat": "rename folder path new_folder new_path",
    "renameat2": "rename folder path new_folder new_path",
    "unlink": "delete path",
    "unlinkat": "delete folder path",
}
# The filter tells the watcher which call it stopped by its place in this list.
LAYOUTS = [layout.split() for layout in CALLS.values()]
WRITING_FLAGS = (os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC)

# From <seccomp.h>.
ALLOW = 0x7FFF0000
TRACE = 0x7FF00000
ON_OTHER_ARCHITECTURE = 2
FOR_ALL_THREADS = 4
MASKED_EQUAL = 7


class Condition(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("comparison", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


def stop_at_writes() -> None:
    """Lasts for the life of this process and its children. Those calls fail from now on unless a watcher follows."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
    try:
        check(seccomp.seccomp_attr_set(rules, ON_OTHER_ARCHITECTURE, ALLOW))
        check(seccomp.seccomp_attr_set(rules, FOR_ALL_THREADS, 1))
        for place, (name, (_, *arguments)) in enumerate(zip(CALLS, LAYOUTS, strict=True)):
            number = seccomp.seccomp_syscall_resolve_name(name.encode())
            if number < 0:
                # This processor has no such call: arm64 has only those that end in "at".
                continue
            if "flags" in arguments:
                for flag in WRITING_FLAGS:
                    condition = Condition(arguments.index("flags"), MASKED_EQUAL, flag, flag)
                    check(seccomp.seccomp_rule_add_array(rules, TRACE | place, number, 1, ctypes.byref(condition)))
            else:
                check(seccomp.seccomp_rule_add_array(rules, TRACE | place, number, 0, None))
        check(seccomp.seccomp_load(rules))
    finally:
        seccomp.seccomp_release(rules)


def check(result: int) -> None:
    if result < 0:
        raise OSError(-result, f"seccomp: {os.strerror(-result)}")
