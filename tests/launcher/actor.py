# SPDX-License-Identifier: GPL-2.0
"""A process that evaluates what test_shares.py sends it, on the host or in a guest.

actor.py one      is one, on its standard streams
actor.py serve    starts one for each connection
actor.py relay    serves too, and passes each line "ADDRESS NAME CODE" to the actor NAME there
"""

import contextlib
import ctypes
import errno
import fcntl
import json
import mmap
import os
import select
import signal
import socket
import sqlite3
import stat
import struct
import sys

PORT = 7000
FLOCK = struct.Struct("hhqqi4x")
TYPES = {"read": fcntl.F_RDLCK, "write": fcntl.F_WRLCK, "none": fcntl.F_UNLCK}
OPERATIONS = {"read": fcntl.LOCK_SH, "write": fcntl.LOCK_EX, "none": fcntl.LOCK_UN}
COMMANDS = {
    "posix": (fcntl.F_SETLK, fcntl.F_SETLKW),
    "ofd": (fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLKW),
}


def lock(fd, kind, mode, span=(0, 0), *, wait=False):
    if kind == "flock":
        fcntl.flock(fd, OPERATIONS[mode] | (0 if wait else fcntl.LOCK_NB))
    else:
        fcntl.fcntl(fd, COMMANDS[kind][wait], FLOCK.pack(TYPES[mode], 0, *span, 0))


def obstacle(fd, span):
    """Returns the mode, start, length and process of what would keep a write lock from `span`."""
    found = fcntl.fcntl(fd, fcntl.F_GETLK, FLOCK.pack(fcntl.F_WRLCK, 0, *span, 0))
    kind, _, *rest = FLOCK.unpack(found)
    return [next(mode for mode in TYPES if TYPES[mode] == kind), *rest]


def alarm(seconds):
    def ring(*_):
        raise OSError(errno.EINTR, "")

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)


def count(guard, fd, kind, times, memory=None):
    """Adds to the number in `fd`, or in its mapping `memory`, under a lock on `guard`."""
    for _ in range(times):
        lock(guard, kind, "write", wait=True)
        number = b"%8d" % (int(memory[:8] if memory else os.pread(fd, 8, 0)) + 1)
        select.select([], [], [], 0.002)
        if memory:
            memory[:8] = number
        else:
            os.pwrite(fd, number, 0)
        lock(guard, kind, "none")


def connect(path, patience=0):
    return sqlite3.connect(path, timeout=patience, isolation_level=None)


def commit(path, times, *, pragma="", patience=0):
    """Each commit has a connection of its own, and adds a row that depends on all before it."""
    while times:
        try:
            with contextlib.closing(connect(path, patience)) as database:
                database.execute(pragma)
                database.execute("insert into rows select count(*), randomblob(3000) from rows")
            times -= 1
        except sqlite3.OperationalError as error:
            if "lock" not in str(error):
                raise


def run_code(path, number):
    """Calls a function in a new file, whose page is likely to be one that held the last."""
    with open(path, "wb+") as file:
        file.write(b"\xb8" + struct.pack("<I", number) + b"\xc3")  # mov $number, %eax; ret
        file.flush()
        with mmap.mmap(
            file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        ) as code:
            address = ctypes.addressof(ctypes.c_char.from_buffer(code))
            result = ctypes.CFUNCTYPE(ctypes.c_int)(address)()
    os.unlink(path)
    return result


def tour(top):
    """Returns what each kind of request gives, which must be the same wherever it runs."""
    os.mkdir(top)
    os.chdir(top)
    os.umask(0o027)
    seen = []

    def attempt(function, *arguments):
        try:
            seen.append(repr(function(*arguments)))
        except OSError as error:
            seen.append(errno.errorcode[error.errno])

    def describe(path):
        status = os.lstat(path)
        return stat.filemode(status.st_mode), status.st_nlink, status.st_size

    fd = os.open("file", os.O_RDWR | os.O_CREAT, 0o666)
    data = bytes(range(251)) * 10000
    os.mkdir("many")
    for number in range(150):
        os.mknod(f"many/{number:040}")
    for step in (
        *((os.write, fd, data), (lambda: os.pread(fd, 1 << 22, 1) == data[1:],), (os.fsync, fd)),
        *((describe, "file"), (os.open, "file", os.O_CREAT | os.O_EXCL), (os.ftruncate, fd, 9)),
        *((os.link, "file", "twin"), (os.truncate, "twin", 5), (os.chmod, "twin", 0o705)),
        *((describe, "file"), (os.path.samefile, "file", "twin"), (os.posix_fallocate, fd, 0, 99)),
        *((os.symlink, "../no where", "link"), (os.readlink, "link"), (os.stat, "link")),
        *((os.mkfifo, "pipe"), (describe, "pipe"), (os.utime, "file", (-5.5, 7.25))),
        (lambda: (os.stat("file").st_atime_ns, os.stat("file").st_mtime_ns),),
        *((os.setxattr, fd, "user.a", b"b"), (os.getxattr, "twin", "user.a")),
        *((os.removexattr, fd, "user.a"), (os.getxattr, fd, "user.a"), (os.rmdir, "many")),
        *((os.rename, "twin", "many/é"), (os.rename, "many", "file"), (os.unlink, "many/é")),
        *((os.unlink, "file"), (os.pread, fd, 6, 0), (describe, "file"), (os.mkdir, "x" * 256)),
        (lambda: sorted((e.name, e.is_dir(), e.is_symlink()) for e in os.scandir()),),
        (lambda: sorted(map(int, os.listdir("many"))),),
        (lambda: all(e.inode() == e.stat().st_ino for e in os.scandir("many")),),
        (lambda: os.statvfs(".").f_blocks,),
    ):
        attempt(*step)
    return seen


def act(requests, replies):
    """Replies with the value of each expression, or with the name or text of its error."""
    names = {**globals(), "mmap": mmap}
    for line in requests:
        try:
            result = eval(line, names)
        except OSError as error:
            result = errno.errorcode[error.errno]
        except sqlite3.Error as error:
            result = str(error)
        print(json.dumps(result, default=repr), file=replies, flush=True)


def serve(listener):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        with listener.accept()[0] as connection:
            if not os.fork():
                act(connection.makefile("r"), connection.makefile("w"))
                os._exit(0)


def relay():
    """Prints "NAME REPLY" for each reply, and "NAME" when an actor has ended."""
    actors, unfinished = {}, {}
    while True:
        for source in select.select([0, *actors.values()], [], [])[0]:
            name = next((name for name in actors if actors[name] == source), None)
            data = os.read(source, 1 << 16)
            if not (data or name):
                return
            if not data:
                del actors[name]
                print(name, flush=True)
            *lines, unfinished[source] = (unfinished.get(source, "") + data.decode()).split("\n")
            for line in lines:
                if name:
                    print(name, line, flush=True)
                    continue
                address, actor, code = line.split(" ", 2)
                if actor not in actors:
                    actors[actor] = socket.create_connection((address, PORT)).detach()
                os.write(actors[actor], f"{code}\n".encode())


def main(role):
    if role == "one":
        act(sys.stdin, sys.stdout)
        return
    listener = socket.create_server(("", PORT))
    if role == "relay" and os.fork():
        relay()
    else:
        serve(listener)


if __name__ == "__main__":
    main(sys.argv[1])
