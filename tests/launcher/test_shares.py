# SPDX-License-Identifier: GPL-2.0
"""--share, as processes on the host and in two guests see it. Most tests share one boot."""

import collections
import contextlib
import itertools
import json
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from support import PATIENCE, RXE, wait_until

from rdma_vm import Cluster

ADDRESSES = {"guest": "192.0.2.1", "peer": "192.0.2.2"}
MACHINES = ("host", *ADDRESSES)
PAIRS = [("guest", "host"), ("host", "guest"), ("guest", "peer"), ("guest", "guest")]
KINDS = ("flock", "posix", "ofd")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
ENDED = "(ended)"
# What SQLite says when it is kept out at once, and after its own retries.
KEPT_OUT = {"database is locked", "locking protocol"}

each_pair = pytest.mark.parametrize(("first", "second"), PAIRS)
each_kind = pytest.mark.parametrize("kind", KINDS)


class Guests:
    """The line to the relay of actor.py."""

    def __init__(self, vm, share):
        self.vm, self.share = vm, share
        self.names = map(str, itertools.count())
        self._replies = collections.defaultdict(collections.deque)

    def reply_of(self, name):
        while not self._replies[name]:
            line = self.vm.stdout.readline()
            assert line, "the guests are gone"
            sender, _, reply = line.strip().partition(" ")
            self._replies[sender].append(reply)
        return self._replies[name].popleft()


class Actor:
    """A process on one machine. Calling it evaluates an expression there."""

    def __init__(self, stack, guests, machine):
        if machine == "host":
            argv = [sys.executable, guests.share / "actor.py", "one"]
            process = stack.enter_context(subprocess.Popen(argv, **PIPES))
            stack.callback(process.kill)
            self._prefix, self._input, self._reply = "", process.stdin, process.stdout.readline
        else:
            name = next(guests.names)
            self._prefix, self._input = f"{ADDRESSES[machine]} {name} ", guests.vm.stdin
            self._reply = lambda: guests.reply_of(name)
            stack.callback(self.start, "os._exit(0)")

    def start(self, code):
        self._input.write(f"{self._prefix}{code}\n")

    def result(self):
        return json.loads(reply) if (reply := self._reply()) else ENDED

    def __call__(self, code):
        self.start(code)
        return self.result()


@pytest.fixture(scope="module")
def guests(tmp_path_factory):
    share = tmp_path_factory.mktemp("share")
    shutil.copy(Path(__file__).with_name("actor.py"), share)
    argv = [*RXE, "--share=.", f"--timeout={PATIENCE}", "--peer=rxe", "--peer-wait=0"]
    argv += ["--peer-run=python3 actor.py serve", "--", "python3", "actor.py", "relay"]
    with subprocess.Popen(argv, cwd=share, **PIPES) as vm:
        yield Guests(vm, share)
    assert vm.returncode == 0


@pytest.fixture
def file(guests):
    (path := guests.share / f"file{next(guests.names)}").write_bytes(b"%8d" % 0)
    return path


@pytest.fixture
def on(guests, file):
    """Starts an actor that has `file` open as `fd`, and its name in `path`."""
    with contextlib.ExitStack() as stack:

        def start(machine, *, opened=True):
            actor = Actor(stack, guests, machine)
            actor(f"(path := {str(file)!r})")
            assert not opened or actor("(fd := os.open(path, os.O_RDWR))") > 0
            return actor

        yield start


def all_do(actors, code):
    for actor in actors:
        actor.start(code)
    return [actor.result() for actor in actors]


def await_waiter(observer, pid):
    """Returns once the process `pid`, on the machine of `observer`, sleeps in flock or fcntl."""
    wait_until(lambda: observer(f"open('/proc/{pid}/syscall').read().split()[0]") in ("72", "73"))


def test_requests_give_what_they_give_on_the_host(on):
    assert on("guest")("tour(path + '.guest')") == on("host")("tour(path + '.host')")


def test_code_that_runs_is_that_of_the_file(on):
    assert on("guest")("[run_code(path + '.code', n) for n in range(20)]") == list(range(20))


@each_pair
def test_writes_are_seen_at_once(on, first, second):
    writer, reader = on(first), on(second)
    look = "[os.pread(fd, 99, 0).decode(), os.fstat(fd).st_size, os.path.exists(path + '.new')]"
    assert reader(look) == ["       0", 8, False]
    writer("os.pwrite(fd, b'and longer', 2), os.link(path, path + '.new')")
    assert reader(look) == ["  and longer", 12, True]
    writer("os.ftruncate(fd, 5), os.unlink(path + '.new')")
    assert reader(look) == ["  and", 5, False]


def test_appends_overwrite_nothing(on, file):
    actors = [on(machine) for machine in MACHINES]
    all_do(actors, "(log := os.open(path, os.O_WRONLY | os.O_APPEND))")
    all_do(actors, "[os.write(log, b'line') for _ in range(200)]")
    assert file.read_text() == "       0" + "line" * 600


@each_kind
@each_pair
def test_lock_holds(on, first, second, kind):
    holder, other = on(first), on(second)

    def may_take():
        results = [other(f"lock(fd, {kind!r}, {mode!r})") for mode in ("write", "read", "none")]
        assert set(results) <= {None, "EAGAIN"}
        return [result is None for result in results[:2]]

    for mode, expected in (
        ("write", [False, False]),
        ("read", [False, True]),
        ("none", [True, True]),
        ("write", [False, False]),
    ):
        assert holder(f"lock(fd, {kind!r}, {mode!r})") is None
        assert may_take() == expected
    # Only a POSIX lock goes with the close of another descriptor.
    holder("os.close(os.open(path, os.O_RDONLY))")
    assert may_take() == [kind == "posix"] * 2
    assert holder(f"lock(fd, {kind!r}, 'write'), os.close(fd)") == [None, None]
    assert may_take() == [True, True]


@pytest.mark.parametrize("kind", ["posix", "ofd"])
@each_pair
def test_ranges_are_kept_apart(on, first, second, kind):
    holder, other = on(first), on(second)
    holder(f"lock(fd, {kind!r}, 'write', (10, 30)), lock(fd, {kind!r}, 'none', (20, 10))")
    holder(f"lock(fd, {kind!r}, 'read', (1 << 40, 0))")
    assert other("obstacle(fd, (15, 10))[:3]") == ["write", 10, 10]
    assert other("obstacle(fd, (40, 0))[:3]") == ["read", 1 << 40, 0]
    assert other("obstacle(fd, (20, 10))[0]") == "none"
    starts = (9, 10, 19, 20, 29, 30, 39, 40, 1 << 62)
    refused = [start for start in starts if other(f"lock(fd, {kind!r}, 'write', ({start}, 1))")]
    assert refused == [10, 19, 30, 39, 1 << 62]


@each_kind
@each_pair
def test_wait_ends_with_a_signal_or_the_holders_death(on, first, second, kind):
    holder, waiter = on(first), on(second)
    wait = f"lock(fd, {kind!r}, 'write', wait=True)"
    assert holder(wait) is None
    assert waiter(f"alarm(0.3), {wait}") == "EINTR"
    pid = waiter("os.getpid()")
    waiter.start(wait)
    await_waiter(on(second), pid)
    assert holder("os.kill(os.getpid(), signal.SIGKILL)") == ENDED
    assert waiter.result() is None


def test_waiter_can_be_killed(on):
    holder, waiter, killer = on("host"), on("guest"), on("guest")
    holder("lock(fd, 'flock', 'write')")
    pid = waiter("os.getpid()")
    waiter.start("lock(fd, 'flock', 'write', wait=True)")
    await_waiter(killer, pid)
    killer(f"os.kill({pid}, signal.SIGKILL)")
    assert waiter.result() == ENDED


def test_guests_processes_learn_of_each_other_and_of_a_deadlock(on):
    actors = [on("guest"), on("guest")]
    for byte, actor in enumerate(actors):
        actor(f"lock(fd, 'posix', 'write', ({byte}, 1))")
    assert actors[1]("obstacle(fd, (0, 2))") == ["write", 0, 1, actors[0]("os.getpid()")]
    for actor in actors:
        actor.start("lock(fd, 'posix', 'write', (0, 2), wait=True)")
        actor.start("os.close(fd)")
    assert {actor.result() for actor in actors} == {None, "EDEADLOCK"}


@each_kind
@pytest.mark.parametrize("way", ["plain", "mapped", "mapped_beside_the_lock"])
def test_three_machines_count_under_a_lock(on, file, kind, way):
    actors = [on(machine) for machine in MACHINES]
    guard = "os.open(path + '.lock', os.O_RDWR | os.O_CREAT)" if "beside" in way else "fd"
    all_do(actors, f"(guard := {guard}), (memory := {'mapped' in way} and mmap.mmap(fd, 8))")
    all_do(actors, "memory and memory[0]")
    assert all_do(actors, f"count(guard, fd, {kind!r}, 20, memory)") == [None] * 3
    assert int(file.read_text()) == 60


@pytest.mark.parametrize("how", ["memory.flush()", "memory.close()", "os._exit(0)"])
def test_stores_to_a_mapping_reach_the_host(on, file, how):
    writer, neighbour = on("guest"), on("guest")
    all_do([writer, neighbour], "(memory := mmap.mmap(fd, 8))[0]")
    writer("memory.write(b'mapped')")
    assert neighbour("memory[:].decode()") == "mapped 0"
    writer(how)
    assert file.read_text() == "mapped 0"


@each_kind
def test_closing_a_lock_file_writes_a_mapping_back(on, file, kind):
    writer = on("guest")
    writer("(guard := os.open(path + '.lock', os.O_RDWR | os.O_CREAT))")
    writer(f"lock(guard, {kind!r}, 'write'), (memory := mmap.mmap(fd, 8)).write(b'mapped')")
    writer("os.close(guard)")
    assert file.read_text() == "mapped 0"


def test_exec_closes_a_locked_file_beside_a_mapping(on, file):
    actor = on("guest")
    actor("lock(fd, 'flock', 'write'), (memory := mmap.mmap(fd, 8))[0]")
    assert actor("os.execlp('touch', 'touch', path + '.done')") == ENDED
    wait_until(Path(f"{file}.done").exists)


def make_database(file, journal):
    file.write_bytes(b"")
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.executescript(f"pragma journal_mode={journal}; create table rows(number, filler)")


def committed(file):
    with contextlib.closing(sqlite3.connect(file)) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
        return [number for (number,) in database.execute("select number from rows")]


@pytest.mark.parametrize("pragma", ["", "pragma mmap_size=1000000"], ids=["plain", "mapped"])
@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_sqlite_keeps_every_commit(on, file, journal, pragma):
    make_database(file, journal)
    actors = [on(machine, opened=False) for machine in ("guest", "guest", "peer")]
    host = on("host", opened=False)
    for actor in actors:
        actor.start(f"commit(path, 15, pragma={pragma!r}, patience=60)")
    assert (
        host("[commit(path, 1) or select.select([], [], [], 0.05) for _ in range(15)] and 0") == 0
    )
    assert [actor.result() for actor in actors] == [None] * 3
    assert committed(file) == list(range(60))


@pytest.mark.parametrize("machine", ["guest", "host"])
def test_sqlite_in_wal_mode_admits_one_machine_at_a_time(on, file, machine):
    make_database(file, "wal")
    owners = [on(machine, opened=False) for _ in range(2)]
    others = [on(other, opened=False) for other in MACHINES if other != machine]
    insert = "database.execute('insert into rows select count(*), 0 from rows').rowcount"
    all_do(owners + others, "(database := connect(path))")
    assert [owner(insert) for owner in owners] == [1, 1]
    assert set(all_do(others, insert)) <= KEPT_OUT
    assert [owner(insert) for owner in owners] == [1, 1]
    assert all_do(owners, "os.kill(os.getpid(), signal.SIGKILL)") == [ENDED] * 2
    for other in others:
        assert other(f"{insert}, database.close()") == [1, None]
    assert committed(file) == list(range(6))


def test_links_lead_to_the_guests_own_files(on, file, tmp_path):
    (tmp_path / "private").touch()
    Path(f"{file}.link").symlink_to(tmp_path / "private")
    assert on("guest")("os.stat(path + '.link')") == "ENOENT"


def test_reboot_frees_locks_and_keeps_the_shares(tmp_path):
    (tmp_path / "outer/inner").mkdir(parents=True)
    (tmp_path / "other").mkdir()
    shares = [tmp_path / name for name in ("outer", "outer/inner", "other")]
    with Cluster(share=shares, iommu=True, driver="c", timeout=PATIENCE) as (guest,):
        script = """
            exec 5>>outer/inner/lock
            flock -n 5 || exit
            echo booted >>other/boots
            flock outer/inner/lock true &
            until grep -q '^73 ' /proc/$!/syscall; do sleep 0.1; done
            echo waiting; wait
        """
        guest.start(script, cwd=tmp_path).wait_for_output("waiting")
        guest.reboot(reset=True)
        guest.start(script, cwd=tmp_path).wait_for_output("waiting")
    assert (tmp_path / "other/boots").read_text() == "booted\n" * 2
