# SPDX-License-Identifier: GPL-2.0
"""--module, with the sample driver in a directory of its own, and gdb on it."""

import json
import shlex
import shutil
import subprocess

import pytest
from support import PATIENCE, RDMA_VM, call

from rdma_vm.provision import root
from rdma_vm.provision.checkout import TOP

# No library knows the sample, so this writes the core's commands itself.
USE_SAMPLE = """
import ctypes, errno, json, os, struct, subprocess
GET_CONTEXT, ALLOC_PD, DEALLOC_PD = 0, 3, 4
def command(number, request, reply_words):
    header = struct.pack("=IHH", number, 2 + len(request) // 4, reply_words)
    os.write(device, header + request)
def ask(number, reply_words):
    reply = (ctypes.c_uint32 * reply_words)()
    try:
        command(number, struct.pack("=Q", ctypes.addressof(reply)), reply_words)
    except OSError as error:
        return errno.errorcode[error.errno]
    return reply[0]
def sh(line):
    return subprocess.run(line, shell=True, capture_output=True, text=True).stdout
found = {"link": sh("rdma link"), "node": sh("cat /sys/class/infiniband/sample0/node_guid")}
device = os.open("/dev/infiniband/uverbs0", os.O_RDWR)
ask(GET_CONTEXT, 2)
found["pds"] = [ask(ALLOC_PD, 1) for _ in range(6)]
command(DEALLOC_PD, struct.pack("=I", found["pds"][0]), 0)
found["again"] = [ask(ALLOC_PD, 1) for _ in range(2)]
found["unloaded"] = sh("rmmod rdma_sample && echo gone; rdma link")
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return shutil.copytree(TOP / "samples/rdma_sample", tmp_path_factory.mktemp("a") / "my $driver")


def with_module(directory, *rest):
    return (RDMA_VM, "--driver", "none", "--module", directory, *rest)


def test_sample_driver_works_and_its_directory_stays_clean(sample):
    done = call(*with_module(sample, "--", "python3", "-c", USE_SAMPLE))
    assert done.returncode == 0, done.err
    found = json.loads(done.out)
    assert found["link"].startswith("link sample0/1 state DOWN")
    assert found["node"] == "0200:0000:0000:0001\n"
    assert found["pds"] == [0, 1, 2, 3, "ENOMEM", "ENOMEM"]
    assert found["again"] == [0, "ENOMEM"]
    assert found["unloaded"] == "gone\n"
    assert sorted(file.name for file in sample.iterdir()) == ["Kbuild", "rdma_sample.rs"]


def test_gdb_stops_in_the_module_with_its_source(sample):
    argv = with_module(sample, "--kernel", "debug", "--gdb", "--", "sh", "-c", "exit 7")
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as vm:
        try:
            line = next(line for line in vm.stderr if "waiting for: " in line)
            gdb = shlex.split(line.partition("waiting for: ")[2])
            source = (sample / "rdma_sample.rs").read_text().splitlines()
            number = source.index(statement := "        Ok(attributes)") + 1
            script = (f"break rdma_sample.rs:{number}", "continue", "backtrace", "detach")
            tools = ("bwrap", "--dev-bind", "/", "/", "--ro-bind", root.guest() / "usr", "/usr")
            done = call(*tools, *gdb, "-nh", "-batch", *(f"-ex={step}" for step in script))
            assert f"\n{number}\t{statement}\n" in done.out, done.out + done.err
            assert "ib_register_device" in done.out
            assert vm.wait(PATIENCE) == 7
        finally:
            vm.kill()


def test_directory_that_names_no_module_gives_125(tmp_path):
    (tmp_path / "Kbuild").touch()
    done = call(*with_module(tmp_path, "--", "echo", "ran"))
    assert (done.returncode, done.out) == (125, "")
    assert "builds no module" in done.err


def test_directory_that_was_built_in_is_named(tmp_path):
    for name in ("Kbuild", "modules.order"):
        (tmp_path / name).touch()
    done = call(*with_module(tmp_path, "--", "true"))
    assert (done.returncode, f"{tmp_path} holds an earlier build" in done.err) == (125, True)
