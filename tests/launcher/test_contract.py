# SPDX-License-Identifier: GPL-2.0
"""What rdma-vm promises to the command and to its caller. Tests share boots where they can."""

import contextlib
import json
import os
import random
import re
import select
import signal
import subprocess
import termios

import pytest
from support import (
    BUILD_WHICH,
    HAS_EXTENDED_CQ,
    INTERRUPTIBLE,
    PATIENCE,
    RDMA_VM,
    RXE,
    call,
    children,
    is_running,
    named_log,
    wait_until,
)

from rdma_vm.provision.checkout import TOP
from rdma_vm.vm import workspace

ARGUMENTS = ["", "a  b", "'\"\\", "$HOME;`id`", "*", "line\nbreak", "--", "--cpus", "é", "\udcff"]

SURVEY = """
import json, os, resource, subprocess, sys
def sh(line):
    return subprocess.run(line, shell=True, capture_output=True, text=True).stdout.split()
open("from guest", "w").write(open("from host").read())
open("/usr/overlay", "w").close()
json.dump({
    "argv": sys.argv[1:],
    "env": dict(os.environ),
    "cwd": os.getcwd(),
    "uid": os.getuid(),
    "cpus": os.cpu_count(),
    "mebibytes": os.sysconf("SC_PHYS_PAGES") >> 8,
    "memlock": resource.getrlimit(resource.RLIMIT_MEMLOCK),
    "cmdline": sh("cat /proc/cmdline"),
    "addresses": sh("ip -brief address show eth0 scope global"),
    "routes": sh("ip -4 route show default; ip -6 route show default"),
    "port": sh("cd /sys/class/infiniband/*/ports/1; cat state gids/1"),
    "mtu": sh("ibv_devinfo | grep active_mtu"),
    "modules": sh("modprobe brd && ls /dev/ram0 && rmmod brd && echo gone"),
    "autoload": sh("mount -t nfsd nfsd /proc/fs/nfsd && echo mounted"),
    "disk": sh("blockdev --getsize64 /dev/vda; cmp -n 4096 /dev/vda /dev/zero && echo empty"),
    "on disk": sh("mkfs.ext4 -q /dev/vda && mount /dev/vda /mnt && umount /mnt && echo mounted"),
    "filtered": sh("strace -f --seccomp-bpf --trace=mount grep Seccomp: /proc/self/status"),
    "alias": os.listdir(os.environ["ALIAS"]),
}, sys.stdout)
"""

POLL_FOR_EVER = """python3 -uc '
import pyverbs.cq, pyverbs.device
cq = pyverbs.cq.CQ(pyverbs.device.Context(name="vmw_pvrdma0"), 1)
print("up")
while True:
    cq.poll()
'"""


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    path = tmp_path_factory.mktemp("share") / "a b,c'$d"
    (path / "sub").mkdir(parents=True)
    (path / "sub/from host").write_text("both ways")
    (path.parent / "alias").symlink_to(path)
    return path


@pytest.fixture(scope="module")
def survey(awkward):
    alias = awkward.parent / "alias"
    done = call(
        RDMA_VM,
        *("--share", alias, "--cpus", "2", "--memory", "512M", "--append", "one=1 two=a,b"),
        *("--disk", "40M"),
        *("--env", "TEXT=a b=$c\n'", "--env", f"ALIAS={alias}", "--env", "HOME=/tmp"),
        *("--", "python3", "-c", SURVEY, *ARGUMENTS),
        cwd=awkward / "sub",
        env={"HOST_ONLY": "1", "RDMA_VM_LOGS": awkward.parent / "logs, kept"},
    )
    assert done.returncode == 0, done.err
    return json.loads(done.stdout)


def test_arguments_arrive_unchanged(survey):
    assert survey["argv"] == ARGUMENTS


def test_environment_is_what_was_asked_for(survey):
    assert (survey["env"]["TEXT"], survey["env"]["HOME"]) == ("a b=$c\n'", "/tmp")
    assert "HOST_ONLY" not in survey["env"]


def test_share_is_writable_at_the_same_path(survey, awkward):
    assert (survey["cwd"], survey["alias"]) == (str(awkward / "sub"), ["sub"])
    assert (awkward / "sub/from guest").read_text() == "both ways"


def test_machine_is_what_was_asked_for(survey):
    assert (survey["uid"], survey["cpus"], survey["memlock"]) == (0, 2, [-1, -1])
    assert 400 < survey["mebibytes"] <= 512
    assert survey["cmdline"][-2:] == ["one=1", "two=a,b"]


def test_disk_is_empty_writable_and_gone_afterwards(survey, awkward):
    assert (survey["disk"], survey["on disk"]) == ([str(40 << 20), "empty"], ["mounted"])
    assert {file.suffix for file in (awkward.parent / "logs, kept").iterdir()} == {".log"}


def test_link_and_port_are_ready(survey):
    assert survey["addresses"] == ["eth0", "UP", "192.0.2.1/24", "2001:db8::1/64"]
    assert survey["routes"] == []
    assert survey["port"] == ["4:", "ACTIVE", "0000:0000:0000:0000:0000:ffff:c000:0201"]
    assert survey["mtu"][1] == "4096"


def test_modules_load_by_name_and_on_demand(survey):
    assert (survey["modules"], survey["autoload"]) == (["/dev/ram0", "gone"], ["mounted"])


def test_programs_can_filter_their_system_calls(survey):
    assert survey["filtered"] == ["Seccomp:", "2"]


def test_logs_go_where_asked(survey, awkward):
    assert "vmxnet3" in (awkward.parent / "logs, kept/guest-console.log").read_text()


def test_streams_and_status_are_the_commands_alone():
    data = random.Random(1).randbytes(3 << 20)
    script = "sleep 1000 & cat; echo kernel >/dev/kmsg; printf 'a\\r\\n' >/dev/stderr; exit 42"
    done = call(*RXE, "--", "sh", "-c", script, stdin=data)
    assert (done.returncode, done.stderr) == (42, b"a\r\n")
    assert done.stdout == data


def test_runs_at_once_end_each_in_its_own_way():
    def start(*argv):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([*RXE, *argv], **pipes)

    with start("--", "no-such") as missing, start() as shell, start("--", "yes") as endless:
        assert endless.stdout.read(2) == b"y\n"
        endless.stdout.close()
        assert shell.communicate(b"pwd; kill -TERM $$\n", PATIENCE)[0] == b"/root\n"
        assert b"no-such: No such file or directory" in missing.communicate(None, PATIENCE)[1]
        endless.wait(PATIENCE)
    assert (missing.returncode, shell.returncode, endless.returncode) == (127, 143, 141)


def test_shell_on_a_terminal():
    master, slave = os.openpty()
    termios.tcsetwinsize(master, (31, 97))
    before = termios.tcgetattr(slave)

    def type_and_expect(keys, pattern):
        os.write(master, keys)
        screen = b""
        while not re.search(pattern, screen):
            assert select.select([master], [], [], PATIENCE)[0], screen
            screen += os.read(master, 4096)

    with subprocess.Popen(["setsid", "-cw", *RXE], stdin=slave, stdout=slave, stderr=slave) as vm:
        try:
            type_and_expect(b"", rb"root@guest1:~# ")
            type_and_expect(b"stty size\r", rb"31 97")
            type_and_expect(b"sh -c 'echo $((6*7)); exec sleep 10000'\r", rb"42\r\n")
            type_and_expect(b"\x03", rb"root@guest1:~# ")
            os.write(master, b"exit 5\r")
            assert vm.wait(PATIENCE) == 5
        finally:
            vm.kill()
    assert termios.tcgetattr(slave) == before


def test_timeout_logs_the_blocked_tasks():
    # Writing to a frozen file system blocks where no signal reaches.
    script = """modprobe -a brd ext4; mkfs.ext4 -q /dev/ram0; mount /dev/ram0 /mnt
        fsfreeze -f /mnt; echo frozen; mkdir /mnt/stuck"""
    done = call(*RXE, "--timeout", "15", "--", "sh", "-ec", script)
    assert (done.returncode, done.out) == (124, "frozen\n"), done.err
    assert re.search(r"Show Blocked State.*task:mkdir +state:D", named_log(done.err), re.DOTALL)


def test_panic_gives_125():
    done = call(*RXE, "--", "sh", "-c", "echo c >/proc/sysrq-trigger")
    assert (done.returncode, done.out) == (125, "")
    assert "Kernel panic" in named_log(done.err)


def test_report_in_the_peer_gives_125_whatever_the_log_level():
    line = "dmesg -n 1; echo '<4>WARNING: from the peer' >/dev/kmsg"
    done = call(*RXE, "--peer", "rxe", "--peer-run", line, "--", "true")
    assert done.returncode == 125
    assert "the peer's kernel reported" in done.err
    assert "WARNING: from the peer" in named_log(done.err)


def test_guest_that_stops_early_gives_125():
    done = call(*RXE, "--", "busybox", "poweroff", "-f")
    assert done.returncode == 125
    assert "the guest stopped early" in done.err


def test_agent_that_makes_no_sense_ends_the_run():
    steal = """import ctypes, os
port = next(int(fd.name) for fd in os.scandir("/proc/1/fd") if "vport" in os.readlink(fd))
os.write(ctypes.CDLL(None).syscall(438, os.pidfd_open(1), port, 0), b"x" * 99)  # pidfd_getfd"""
    done = call(*RXE, "--", "python3", "-c", steal)
    assert (done.returncode, "its agent made no sense" in done.err) == (125, True), done.err


def test_emulator_explains_an_option_that_it_refuses():
    done = call(RDMA_VM, "--driver", "c", "--emu", "--no-such-option", "--", "true")
    assert done.returncode == 125
    assert "--no-such-option" in done.err


INLINE_SEND = """
from pyverbs import addr, cq, device, enums as e, mr, pd, qp, wr
context = device.Context(name="vmw_pvrdma0")
domain, queue = pd.PD(context), cq.CQ(context, 4)
init = qp.QPInitAttr(qp_type=e.IBV_QPT_UD, scq=queue, rcq=queue, cap=qp.QPCap(max_inline_data=64))
pair, region = qp.QP(domain, init, qp.QPAttr()), mr.MR(domain, 8, 0)
route = addr.GlobalRoute(dgid=context.query_gid(1, 1), sgid_index=1)
handle = addr.AH(domain, attr=addr.AHAttr(is_global=1, gr=route))
send = wr.SendWR(num_sge=1, sg=[wr.SGE(region.buf, 8, region.lkey)], send_flags=e.IBV_SEND_INLINE)
send.set_wr_ud(handle, pair.qp_num, 0)
pair.post_send(send)
pair.query(e.IBV_QP_STATE)
raise SystemExit(queue.poll()[1][0].status)
"""


def test_stock_provider_wins_when_asked_for_and_what_it_lacks_is_named():
    script = f'{BUILD_WHICH}; /tmp/which; {HAS_EXTENDED_CQ} || python3 -c "$0"'
    done = call(RDMA_VM, "--provider=stock", "--", "sh", "-ec", script, INLINE_SEND)
    assert (done.returncode, done.out) == (2, "stock\n"), done.err  # IBV_WC_LOC_QP_OP_ERR
    assert re.search(r"the guest's device failed a request on QP \d+: inline data", done.err)
    assert "is not supported; --provider rust has it" in done.err


def test_driver_none_leaves_the_device_to_the_command():
    script = "ls /sys/class/infiniband; ip -br a s eth0; modprobe vmw_pvrdma_rust; ibv_devices"
    done = call(RDMA_VM, "--driver", "none", "--trace", "--", "sh", "-ec", script)
    assert re.match(r"eth0 +UP +192\.0\.2\.1/24 .*vmw_pvrdma0", done.out, re.DOTALL), done.err
    assert re.search("query.?port", done.err, re.IGNORECASE)


@contextlib.contextmanager
def running(script="echo up; sleep 10000", driver="c"):
    """Yields rdma-vm once `script` has said "up", and its children."""
    # Only the stock provider rings a doorbell for each empty poll.
    options = ("--driver", driver, "--provider=stock", "--cpus=1", "--share", TOP)
    argv = [*INTERRUPTIBLE, RDMA_VM, *options, "--", "sh", "-c", script]
    with subprocess.Popen(
        argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as vm:
        try:
            assert vm.stdout.readline() == "up\n"
            started = children(vm.pid)
            assert len(started) == 3
            yield vm, started
        finally:
            vm.kill()


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda n: n.name
)
def test_signal_leaves_no_process(number):
    with running() as (vm, started):
        vm.send_signal(number)
        assert vm.wait(PATIENCE) == -number
        wait_until(lambda: not any(map(is_running, started)))


def signal_program(started, name, number):
    os.kill(next(pid for pid in started if f"/{name}\0" in started[pid]), number)


@pytest.mark.parametrize(
    ("program", "title"), [("rdma-emu", "emulator"), ("rdma-vm-share", "share.server")]
)
def test_crash_on_the_host_gives_125(program, title):
    with running() as (vm, started):
        signal_program(started, program, signal.SIGKILL)
        stderr = vm.communicate(None, PATIENCE)[1]
        assert vm.returncode == 125
        assert re.search(rf"{title} was ended by signal 9 .*guest-{title}\.log", stderr)
        assert not any(map(is_running, started))


def test_stalled_emulator_ends_the_run_before_qemu_fills_the_host():
    with running(POLL_FOR_EVER, "rust") as (vm, started):
        signal_program(started, "rdma-emu", signal.SIGSTOP)
        stderr = vm.communicate(None, PATIENCE)[1]
        assert vm.returncode == 125
        assert "emulator is not taking the device's register writes" in stderr
        assert not any(map(is_running, started))


def test_full_standard_output_is_named():
    done = call("sh", "-c", '"$@" >/dev/full', "sh", *RXE, "--", "echo", "text")
    assert done.returncode == 125
    assert done.err == "rdma-vm: cannot write to standard output: No space left on device\n"


def test_runs_at_once_never_share_their_logs(tmp_path, monkeypatch):
    monkeypatch.setenv("RDMA_VM_LOGS", str(tmp_path))
    with workspace.create() as first, workspace.create() as second:
        assert (first.logs, second.logs.parent) == (tmp_path, tmp_path)
    with workspace.create() as later:
        assert later.logs == tmp_path
