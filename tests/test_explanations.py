# SPDX-License-Identifier: GPL-2.0
"""What a user is told of a request that failed, or was dropped, between two guests."""

import re
import time

import pytest
from suite import programs
from suite.puppet import QKEY, REGION_SIZE, puppets
from support import PATIENCE, RDMA_VM, call

from rdma_vm import Cluster
from rdma_vm.provision.checkout import EMULATOR, TOP

pytestmark = pytest.mark.suite("explanations")
ERROR = 6


def running(device):
    with Cluster(guests=2, cpus=1, device=device, share=TOP, timeout=PATIENCE) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def roce():
    yield from running("pvrdma")


@pytest.fixture(scope="module")
def efa():
    yield from running("efa")


def told(cluster):
    """Waits for a packet that nothing answers."""
    deadline = time.monotonic() + PATIENCE
    while not (lines := cluster.explanations()):
        assert time.monotonic() < deadline
    return lines


def write_past_the_end(a, b):
    a.post("write", 4096, key=b.rkey, address=b.address + REGION_SIZE - 4000)


def receive_then_send(room, length=64, **receive):
    def act(a, b):
        b.post("receive", room, **receive)
        a.post("send", length)

    return act


SEND = receive_then_send(4096)
# For each: how the two ends start, what they do, the status, vendor_err and the explanation.
FAILURES = {
    "past": ({}, {}, write_past_the_end, 10, 34,
             "RDMA write of 4096 bytes ends 96 bytes past region {rkey}, at {b}: REM_ACCESS_ERR"),
    "rights": ({}, {}, lambda a, b: a.post("read", key=b.rkey, address=b.address), 10, 34,
               "RDMA read of 64 bytes needs REMOTE_READ of region {rkey}, which lacks that right, "
               "at {b}: REM_ACCESS_ERR"),
    "qp-access": ({}, {"access": 0}, write_past_the_end, 9, 34,
                  "RDMA write of 4096 bytes needs REMOTE_WRITE in qp_access_flags, at {b}: "
                  "REM_INV_REQ_ERR"),
    "lkey": ({}, {}, lambda a, _: a.post("send", lkey=0x777777), 4, 16,
             "send of 64 bytes names key 0x777777, which no valid region has: LOC_PROT_ERR"),
    "no-reads": ({"reads": 0}, {}, lambda a, _: a.post("read"), 2, 6,
                 "RDMA read of 64 bytes is not allowed, as max_rd_atomic is 0: LOC_QP_OP_ERR"),
    "short": ({}, {}, receive_then_send(10), 9, 34,
              "send of 64 bytes does not fit a receive of 10 bytes, at {b}: REM_INV_REQ_ERR"),
    "bad-receive": ({}, {}, receive_then_send(64, lkey=0x777777), 11, 34,
                    "send of 64 bytes met a receive that names key 0x777777, which no valid "
                    "region has, at {b}: REM_OP_ERR"),
    "rnr": ({"rnr_retry": 1}, {}, lambda a, _: a.post("send"), 13, 33,
            "send of 64 bytes found no receive, at {b}: RNR_RETRY_EXC_ERR"),
    "mtu": ({"mtu": 2}, {}, receive_then_send(4096, 2048), 9, 34,
            "send of 2048 bytes has a packet of 512 bytes, which does not go with a path MTU of "
            "1024, at {b}: REM_INV_REQ_ERR"),
    "psn": ({"psn": 5}, {}, SEND, 12, 32,
            "send of 64 bytes has PSN 5, but 0 is expected, at {b}: RETRY_EXC_ERR"),
    "gid": ({}, {"gid": "::ffff:192.0.2.2"}, SEND, 12, 32,
            "send of 64 bytes comes from GID ::ffff:192.0.2.1, but the connection is with "
            "::ffff:192.0.2.2, at {b}: RETRY_EXC_ERR"),
    "state": ({}, None, lambda a, _: a.post("send"), 12, 32,
              "send of 64 bytes reached a QP in state RESET, at {b}: RETRY_EXC_ERR"),
    "flush": ({}, {}, lambda a, _: (a.do("state", ERROR), a.post("send")), 5, 1,
              "send of 64 bytes was flushed, as its QP was in an error state: WR_FLUSH_ERR"),
}  # fmt: skip


@pytest.mark.parametrize("name", FAILURES)
def test_failure_is_explained(roce, name):
    ours, theirs, act, status, code, text = FAILURES[name]
    with puppets(*roce) as (a, b):
        a.start(b, **ours)
        if theirs is not None:
            b.start(a, **theirs)
        roce.explanations()
        act(a, b)
        assert a.poll()[:2] == (status, code)
        wanted = f"{a.name}, wr_id 7: {text.format(b=b.name, rkey=hex(b.rkey))}"
        assert roce.explanations()[0] == wanted


def test_both_ends_are_told_of(roce):
    with puppets(*roce) as (a, b):
        a.start(b)
        b.start(a)
        roce.explanations()
        receive_then_send(10)(a, b)
        assert (a.poll().status, b.poll()[:2]) == (9, (1, 8))
        text = "receive of 10 bytes is too short for the message that came: LOC_LEN_ERR"
        assert roce.explanations()[1:] == [f"{b.name}, wr_id 7: {text}"]


@pytest.mark.parametrize(
    ("starts", "key", "cause"),
    [
        (True, 5, f"has Q_Key 0x5, but {QKEY:#x} is expected"),
        (True, QKEY, "found no receive"),
        (False, QKEY, "reached a QP in state RESET"),
    ],
)
@pytest.mark.parametrize("device", ["roce", "efa"])
def test_silent_drop_is_explained(request, device, starts, key, cause):
    cluster = request.getfixturevalue(device)
    with puppets(*cluster, "datagram") as (a, b):
        a.start(b)
        if starts:
            b.start(a)
        cluster.explanations()
        a.post("send", key=key)
        assert a.poll().status == 0
        assert told(cluster) == [
            f"{b.name} dropped a send of 64 bytes from {a.name}, which {cause}"
        ]


def test_failure_on_efa_is_explained(efa):
    with puppets(*efa) as (a, b):
        a.start(b)
        b.start(a)
        efa.explanations()
        write_past_the_end(a, b)
        assert a.poll()[:2] == (10, 7)
        text = f"RDMA write of 4096 bytes ends 96 bytes past region {b.rkey:#x}, at {b.name}"
        assert efa.explanations() == [f"{a.name}, request 0: {text}: REM_ACCESS_ERR"]


@pytest.mark.parametrize("status", [0, 3])
def test_only_a_failed_command_is_explained(status):
    line = f"{programs.ensure()}/misuse no_receive bug && exit {status}"
    done = call(RDMA_VM, "--cpus=1", f"--share={TOP}", "--", "sh", "-c", line)
    assert (done.returncode, "found no receive, at guest1 QP" in done.err) == (status, bool(status))


def test_manual_has_every_code():
    source = (TOP / EMULATOR / "transport/src/cause.rs").read_text()
    manual = (TOP / "Documentation/failures.rst").read_text()
    assert re.findall(r"=> ([1-9]\d*),", source) == re.findall(r"(?m)^(\d+) +[A-Z`]", manual)
