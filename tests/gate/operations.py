"""Runs a seeded sequence of file operations, and prints what each one did.

Usage: operations.py SEED COUNT [NAME...]
With names it works on those in the current directory. Without, it makes a playground
with odd names, and also prints the final tree.
"""

import ctypes
import errno
import fcntl
import os
import random
import re
import socket
import stat
import sys

libc = ctypes.CDLL(None, use_errno=True)
random.seed(int(sys.argv[1]))
choice = random.choice
given = [os.fsencode(name) for name in sys.argv[3:]]
names = given or [b"a", b"b", b"c", b"d", b"..x", b"\xff\n "]
top = os.getcwdb()
if not given:
    # Deep enough that no run of `..` leaves it.
    os.makedirs("x/" * 60)
    os.chdir("x/" * 60)
home = os.getcwdb()
held = []

OPEN_FLAGS = [os.O_CREAT, os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW]
OPEN_FLAGS += [os.O_DIRECTORY, os.O_PATH, os.O_TMPFILE, os.O_CLOEXEC, os.O_NOATIME]
OPEN_FLAGS += [os.O_SYNC, os.O_NONBLOCK, os.O_NOCTTY, 1 << 30]
MODES = [0o777, 0o777, 0o755, 0o700, 0o644, 0o600, 0o500, 0o300, 0o4755, 0o2770, 0o1777]
CWD = -100


def path():
    parts = [choice(names) for _ in range(choice([1, 1, 1, 1, 2, 2, 3]))]
    if random.random() < 0.15:
        parts.insert(random.randint(0, len(parts)), choice([b".", b"..", b"./"]))
    start = choice([b""] * 12 + [home + b"/", b"/proc/self/cwd/"])
    if held and random.random() < 0.05:
        return b"/dev/fd/%d" % descriptor() + choice([b"", b"/" + choice(names)])
    return start + b"/".join(parts) + choice([b""] * 15 + [b"/"])


def at():
    roll = random.random()
    if roll < 0.02:
        return choice([(999, path()), (CWD, b""), (descriptor(), b""), (CWD, b"n" * 300)])
    return (choice(held) if held and roll < 0.2 else CWD), path()


def call(name, *args):
    result = getattr(libc, name)(*args)
    return result if result >= 0 else errno.errorcode[ctypes.get_errno()]


def is_fifo(folder, name):
    try:
        return stat.S_ISFIFO(os.stat(name, dir_fd=folder).st_mode)
    except OSError:
        return False


def open_one():
    flags = choice([0, 0, 1, 2, 2, 3])
    for _ in range(choice([0, 1, 1, 2, 3])):
        flags |= choice(OPEN_FLAGS)
    where = at()
    flags |= os.O_NONBLOCK if is_fifo(*where) else 0
    fd = call("openat", *where, flags, choice(MODES))
    if isinstance(fd, str):
        return where, oct(flags), fd
    held.append(fd)
    status = fcntl.fcntl(fd, fcntl.F_GETFL) & ~os.O_NOFOLLOW
    buffer = ctypes.create_string_buffer(64)
    seen = [fd, status, os.get_inheritable(fd), call("read", fd, buffer, 63), buffer.value]
    seen.append(call("write", fd, b"new", 3))
    if len(held) > 5:
        os.close(held.pop(random.randrange(len(held))))
    return where, oct(flags), seen


def bind():
    with socket.socket(socket.AF_UNIX) as server:
        name = b"/".join(choice(names) for _ in range(choice([1, 2]))) + choice([b"", b"", b"/"])
        try:
            server.bind(name)
        except OSError as error:
            return name, error.errno
        return name, server.getsockname()


def plain(name, *makers):
    def run():
        args = []
        for make in makers:
            made = make() if callable(make) else choice(make)
            args += made if isinstance(made, tuple) else [made]
        # A name in /proc cannot be removed, and inside the errno differs.
        if name.startswith(("unlink", "rmdir", "rename")) and re.search(r"/fd/\d+'", str(args)):
            return None
        return name, args, call(name, *args)

    return run


def descriptor():
    # A file that has lost its name gives less access inside, as the manual says.
    named = [fd for fd in held if given or not os.readlink(f"/dev/fd/{fd}").endswith("(deleted)")]
    return choice(named or [999])


def link_text():
    return choice([choice(names), choice(names), path()]).replace(b"/dev/fd/", b"")


OPERATIONS = [open_one] * 8 + [
    bind,
    plain("umask", [0, 0o022, 0o022, 0o077, 0o027]),
    plain("mkdirat", at, MODES),
    plain("mkdir", path, [0o777]),
    plain("mknodat", at, [stat.S_IFIFO | 0o666, 0o640, stat.S_IFDIR, stat.S_IFCHR], [9]),
    plain("symlinkat", link_text, at),
    plain("linkat", at, at, [0, 0, 0x400, 0x400, 1]),
    plain("unlinkat", at, [0, 0, 0x200, 0x200, 1]),
    plain("unlink", path),
    plain("rmdir", path),
    plain("rename", path, path),
    plain("renameat2", at, at, [0, 0, 1, 2, 2, 3]),
    plain("renameat2", at, at, [0, 2]),
    plain("fchmodat", at, MODES, [0]),
    plain("chmod", path, [0o777]),
    plain("fchmod", descriptor, MODES),
    plain("fchownat", at, [-1, os.getuid()], [-1, os.getgid()], [0, 0x100, 0x1000]),
    plain("fchown", descriptor, [-1], [os.getgid()]),
    plain("truncate", path, [0, 2, 9]),
    plain("setxattr", path, [b"user.a", b"bad"], [b"value"], [5], [0, 1, 2]),
    plain("lsetxattr", path, [b"user.b"], [b"value"], [5], [0]),
    plain("fremovexattr", descriptor, [b"user.a"]),
    plain("removexattr", path, [b"user.a", b"user.b"]),
]


def print_tree(folder):
    for name in sorted(os.listdir(folder)):
        entry = folder + b"/" + name
        info = os.lstat(entry)
        facts = [entry, oct(info.st_mode), info.st_nlink]
        if stat.S_ISLNK(info.st_mode):
            facts.append(os.readlink(entry))
        else:
            os.chmod(entry, info.st_mode | 0o700)
            facts.append(sorted(os.listxattr(entry)))
        if stat.S_ISREG(info.st_mode):
            with open(entry, "rb") as file:
                facts.append(file.read())
        print(facts)
        if stat.S_ISDIR(info.st_mode):
            print_tree(entry)


os.umask(0o022)
os.closerange(3, 1000)
for _ in range(int(sys.argv[2])):
    print(choice(OPERATIONS)())
if not given:
    os.chdir(top)
    print_tree(b".")
