# SPDX-License-Identifier: GPL-2.0
"""Calls the scripts as a user would."""

import os
import re
import subprocess
import time
from pathlib import Path

from rdma_vm.provision.checkout import TOP

RDMA_VM = str(TOP / "scripts/rdma-vm")
# The lightest guest, for what does not depend on the device.
RXE = (RDMA_VM, "--device", "rxe", "--cpus=1")
# A job in the background of a script ignores SIGINT, and so would what it starts.
INTERRUPTIBLE = ("env", "--default-signal=INT")
# Only a hang takes this long.
PATIENCE = 900
# A line for a guest's shell. It builds /tmp/which, which prints the provider that has the device.
BUILD_WHICH = """printf '%s\\n' '#include <infiniband/pvrdmadv.h>' '#include <stdio.h>' \\
    'int main(void) { puts(pvrdmadv_is_supported(*ibv_get_device_list(0)) ? "rust" : "stock"); }' |
    cc -o /tmp/which -xc - -libverbs -lpvrdma"""
# A program that does not link our provider, and whose status is 0 only if that is at work.
HAS_EXTENDED_CQ = """python3 -c 'from pyverbs import cq, device
cq.CQEX(device.Context(name="vmw_pvrdma0"), cq.CqInitAttrEx(wc_flags=0))'"""


def call(*argv, env=None, stdin=b"", timeout=PATIENCE, **options):
    """Returns the finished process, with `out` and `err` as text."""
    done = subprocess.run(
        argv,
        input=stdin,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        capture_output=True,
        timeout=timeout,
        check=False,
        **options,
    )
    done.out = done.stdout.decode(errors="replace")
    done.err = done.stderr.decode(errors="replace")
    return done


def make(*argv, cwd=TOP, check=True):
    """Runs make as from a shell, and not as a part of the make that runs the tests."""
    inherited = ("MAKEFLAGS", "MAKELEVEL", "SUITE", "CASE", "KDIR", "PREFIX", "DESTDIR", "PACKAGES")
    done = call("env", *(f"-u{name}" for name in inherited), "make", *argv, cwd=cwd)
    assert not (check and done.returncode), done.err
    return done


def named_log(stderr):
    return Path(re.search(r"(?:the log is|tasks are in) (.*\.log)", stderr)[1]).read_text()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def children(pid):
    """Maps the ID of each child of `pid` to its command line."""
    found = subprocess.run(
        ["cat", *Path("/proc").glob("[0-9]*/stat")], capture_output=True, check=False
    )
    lines = (line.rpartition(b") ") for line in found.stdout.splitlines())
    ids = [int(head.split()[0]) for head, _, rest in lines if rest.split()[1:2] == [b"%d" % pid]]
    return {child: Path(f"/proc/{child}/cmdline").read_text() for child in ids}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
