# SPDX-License-Identifier: GPL-2.0
"""More than one guest."""

import os
import shlex
import struct
from pathlib import Path

import pytest
from support import RDMA_VM, RXE, call

from rdma_vm.provision import root

ROCE_PORT = struct.pack("!H", 4791)


def frames(capture):
    data, offset = capture.read_bytes(), 24
    while offset < len(data):
        (length,) = struct.unpack_from("<I", data, offset + 8)
        yield data[offset + 16 : offset + 16 + length]
        offset += 16 + length
    assert offset == len(data)


@pytest.mark.parametrize(("device", "peer"), [("pvrdma", "rxe"), ("rxe", "pvrdma")])
def test_peer_serves_the_command_and_the_link_is_captured(tmp_path, device, peer):
    capture = tmp_path / "link, all.pcap"
    line = "ip -br address show eth0 >'from peer'; ibv_rc_pingpong -g 1 -n 5 -e"
    done = call(
        RDMA_VM,
        *("--device", device, "--peer", peer, "--peer-run", line, "--pcap", capture.name),
        *("--share", ".", "--timeout", "300", "--"),
        *("ibv_rc_pingpong", "-g", "1", "-n", "5", "-e", "192.0.2.2"),
        cwd=tmp_path,
        env={"RDMA_VM_LOGS": tmp_path},
    )
    assert done.returncode == 0, done.err
    assert done.out.count("5 iters in") == 1
    assert "5 iters in" in (tmp_path / "peer-output.log").read_text()
    assert "192.0.2.2/24 2001:db8::2/64" in (tmp_path / "from peer").read_text()
    roce = [f for f in frames(capture) if f[12:14] == b"\x08\x00" and f[36:38] == ROCE_PORT]
    assert {frame[6:12].hex(":") for frame in roce} == {"52:54:00:00:00:01", "52:54:00:00:00:02"}


def test_capture_has_the_traffic_that_the_first_guest_never_sees(tmp_path):
    (capture := tmp_path / "all.pcap").write_text("an earlier one")
    script = """ssh guest3 rping -s -C 3 &
        until ssh guest3 rdma resource show cm_id | grep -q LISTEN; do :; done
        ssh guest2 rping -c -a guest3 -C 3"""
    options = ("--guests=3", "--cpus=1", "--pcap", capture, "--logs", tmp_path, "--timeout=600")
    done = call(RDMA_VM, *options, "--", "sh", "-c", script)
    assert (done.returncode, "no RoCE" in done.err) == (0, False), done.err
    roce = [f for f in frames(capture) if f[12:14] == b"\x08\x00" and f[36:38] == ROCE_PORT]
    assert {(frame[11], frame[5]) for frame in roce} == {(2, 3), (3, 2)}
    assert (tmp_path / "guest3-console.log").is_file()


# It fails two seconds after its client has gone.
LATE_FAILURE = "busybox nc -l -p 7 -e true; sleep 2; echo wrong sum; exit 3"
CLIENT = "until busybox nc 192.0.2.2 7; do sleep 0.1; done"


@pytest.mark.parametrize(
    ("line", "options", "script", "status", "message"),
    [
        (LATE_FAILURE, [], CLIENT, 3, "line exited with status 3\n  wrong sum"),
        ("exit 3", [], "exit 4", 4, "line exited with status 3"),
        ("exit 3", ["--timeout=1"], "sleep 10000", 124, "line exited with status 3"),
        ("sleep 10000", ["--peer-wait=1"], "true", 0, "line was still running, and was stopped"),
    ],
    ids=["late", "both", "timeout", "endless"],
)
def test_peers_line_has_its_say(line, options, script, status, message):
    done = call(*RXE, "--peer=rxe", "--peer-run", line, *options, "--", "sh", "-c", script)
    assert (done.returncode, message in done.err) == (status, True), done.err


@pytest.mark.skipif(
    not os.access("/dev/net/tun", os.R_OK | os.W_OK), reason="this user cannot open /dev/net/tun"
)
def test_three_guests_on_a_bridge_reach_each_other(tmp_path):
    # The host need not have iproute2.
    tree = root.guest()
    libraries = tree / "usr/lib/x86_64-linux-gnu"
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, tree / "usr/bin/ip"]
    (tmp_path / "ip").write_text(f'#!/bin/sh\nexec {shlex.join(map(str, loader))} "$@"\n')
    (tmp_path / "ip").chmod(0o755)

    done = call(
        *("unshare", "--user", "--map-root-user", "--net"),
        *(Path(__file__).with_name("bridge"), tmp_path, "pvrdma", "pvrdma", "rxe"),
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"},
    )
    assert done.returncode == 0, done.err
    rounds = [(tmp_path / f"{node}.out").read_text() for node in (1, 2, 3)]
    assert rounds == ["2 3\n3 3\n", "1 3\n3 3\n", "1 3\n2 3\n"]
