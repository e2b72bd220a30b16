# SPDX-License-Identifier: GPL-2.0
"""Each rule finds its bug, and nothing in the bug's corrected twin."""

import json
import re

import pytest
from suite import programs
from suite.puppet import puppets
from support import PATIENCE, RDMA_VM, call

from rdma_vm import Cluster, MisuseError
from rdma_vm.options import CHECKS
from rdma_vm.provision.checkout import EMULATOR, TOP

pytestmark = pytest.mark.suite("sanitizer")

# The cases of tests/programs/misuse/misuse.c, and their rules.
WITH_ANY_PROVIDER = {
    "buffer_changed": "buffer-changed",
    "overlapping_receives": "overlap",
    "overlapping_reads": "overlap",
    "region_in_use": "region-in-use",
    "missing_fence": "missing-fence",
    "unsignalled_sends": "send-queue-overflow",
    "unpolled_receives": "receive-queue-overflow",
    "unpolled_shared_receives": "receive-queue-overflow",
    "other_mtu": "mtu-mismatch",
    "other_psn": "psn-mismatch",
    "more_reads": "rd-atomic-mismatch",
    "early_send": "peer-not-ready",
    "no_receive": "no-receive",
    "half_drained": "missed-poll",
    "lkey_as_rkey": "lkey-as-rkey",
    "rkey_as_lkey": "rkey-as-lkey",
}
WITH_OURS = WITH_ANY_PROVIDER | {
    "ah_in_use": "ah-in-use",
    "unpolled_sends": "send-queue-overflow",
    "small_cq": "cq-overflow",
    "late_arming": "missed-poll",
}


def sanitized(**options):
    usual = {"cpus": 1, "share": TOP, "timeout": PATIENCE, "sanitize_seed": 1}
    with Cluster(sanitize=True, **usual | options) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def ours():
    yield from sanitized(guests=2)


@pytest.fixture(scope="module")
def stock():
    yield from sanitized(provider="stock")


@pytest.fixture(scope="module")
def efa():
    yield from sanitized(guests=2, device="efa")


def findings_of(cluster, case, variant):
    done = cluster[0].run([str(programs.ensure() / "misuse"), case, variant])
    found = cluster.findings()
    assert done.returncode == 0, (done.stderr, cluster.explanations())
    return found


def rules(cluster):
    return [it.rule for it in cluster.findings()]


@pytest.mark.parametrize(("case", "rule"), WITH_OURS.items())
def test_rule_with_our_provider(ours, case, rule):
    assert findings_of(ours, case, "fixed") == []
    [found] = findings_of(ours, case, "bug")
    assert (found.rule, found.guest, found.process) == (rule, "guest1", "misuse")
    # Nothing calls the provider during a sleep that has no end.
    for stack in [] if case == "half_drained" else found.stacks.values() or [[]]:
        assert any(re.fullmatch(rf"{case} /.*/misuse.c:\d+", line) for line in stack), stack
        assert stack[-1].startswith("main ")


@pytest.mark.parametrize(("case", "rule"), WITH_ANY_PROVIDER.items())
def test_rule_with_the_stock_provider(stock, case, rule):
    assert findings_of(stock, case, "fixed") == []
    assert [(it.rule, it.stacks) for it in findings_of(stock, case, "bug")] == [(rule, {})]


def test_stack_has_the_line_of_each_call(ours):
    [found] = findings_of(ours, "overlapping_receives", "bug")
    source = (TOP / "tests/programs/misuse/misuse.c").read_text().splitlines()
    numbers = re.findall(r"overlapping_receives .*:(\d+)", str(found))
    assert ["- bug" in source[int(it) - 1] for it in numbers] == [True, False]


def test_advice_is_given_once_and_is_no_fault(ours, capfd):
    for variant in ("fixed", "bug", "bug"):
        assert findings_of(ours, "objects_left", variant) == []
    [advice] = re.findall("advice: objects-left: guest1, misuse .*", capfd.readouterr().err)
    assert advice.endswith("left 5 of its QPs, CQs and regions to the kernel")


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({}, None),
        ({"mtu": 2}, "mtu-mismatch"),
        ({"psn": 9}, "psn-mismatch"),
        ({"reads": 2}, "rd-atomic-mismatch"),
        (None, "peer-not-ready"),
    ],
)
def test_ends_in_two_guests_are_compared(ours, changes, rule):
    with puppets(*ours) as (a, b):
        a.start(b, **changes or {})
        if changes is not None:
            b.start(a)
        a.post("write", key=b.rkey, address=b.address)
        a.poll()
    assert [(it.rule, it.guest, it.request) for it in ours.findings()] == [
        (rule, "guest1", "wr_id 7")
    ] * bool(rule)


@pytest.mark.parametrize("device", ["ours", "efa"])
def test_keys_of_another_guest_are_told_apart(request, device):
    with puppets(*(cluster := request.getfixturevalue(device))) as (a, b):
        a.start(b)
        b.start(a)
        for lkey, rkey, wanted in [
            (a.lkey, b.rkey, []),
            (a.lkey, b.lkey, ["lkey-as-rkey"]),
            (a.rkey, b.rkey, ["rkey-as-lkey"]),
        ]:
            a.post("write", lkey=lkey, key=rkey, address=b.address)
            assert (a.poll().status, rules(cluster)) == (0, wanted)


def test_rules_of_memory_on_efa(efa):
    with puppets(*efa) as (a, b):
        a.start(b)
        b.start(a)
        a.post("send")
        a.do("scribble", 0, 9)
        b.post("receive")
        assert (a.poll().status, b.poll().status, rules(efa)) == (0, 0, ["buffer-changed"])
        a.post("receive", offset=4096)
        a.post("receive", offset=4100)
        assert rules(efa) == ["overlap"]
        a.post("send")
        a.do("forget")
        assert rules(efa) == ["ah-in-use"]


def test_numbers_are_large_and_failures_hold_rubbish(ours):
    with puppets(*ours) as (a, b):
        assert min(a.qpn, b.qpn, a.lkey >> 8) >= 1 << 23
        assert len({a.qpn, b.qpn, a.lkey, a.rkey, b.lkey, b.rkey}) == 6
        a.start(b)
        b.start(a)
        a.post("send", 0x7FFFFFFF)
        failed = a.poll()
        assert (failed.status, failed.vendor_error, failed.length != 0) == (1, 5, True)


def test_check_raises_once_and_counts_repeats(ours):
    for _ in range(3):
        ours[0].run([str(programs.ensure() / "misuse"), "rkey_as_lkey", "bug"], check=True)
    with pytest.raises(MisuseError, match=r"^rkey-as-lkey: guest1, misuse .* \(3 times\)\n"):
        ours.check()
    ours.check()


@pytest.mark.parametrize("service", ["rc", "uc", "ud", "srq"])
@pytest.mark.parametrize("options", ["", "-e"])
def test_pingpong_only_shares_its_buffer(ours, service, options):
    tool = f"ibv_{service}_pingpong -g 1 -n 200 {options}"
    server = ours[1].start(tool, settle=0)
    ours[1].wait_for_port(18515)
    ours[0].run(f"{tool} guest2", check=True)
    server.wait(check=True)
    assert set(rules(ours)) == {"overlap"}


def test_rping_has_no_finding(ours):
    server = ours[1].start("rping -s -C 50")
    ours[1].wait_for_port(7174)
    ours[0].run("rping -c -a guest2 -C 50 -V", check=True)
    server.wait(check=True)
    assert ours.findings() == []


def test_command_line_gives_123_and_a_file(tmp_path):
    misuse = programs.ensure() / "misuse"
    line = f"{misuse} rkey_as_lkey bug && {misuse} other_mtu bug && {misuse} objects_left bug"
    options = ["--cpus=1", f"--share={TOP}", f"--logs={tmp_path}", "--sanitize"]
    done = call(
        RDMA_VM, *options, "--sanitize-off", " MTU_Mismatch, delays", "--", "sh", "-c", line
    )
    assert done.returncode == 123, done.err
    assert re.search(r"sanitizing with --sanitize-seed \d+\n", done.err)
    assert re.search(
        r"rdma-vm: rkey-as-lkey: guest1, misuse \(pid \d+\), QP \d+, wr_id 0: ", done.err
    )
    written = map(json.loads, (tmp_path / "findings.jsonl").read_text().splitlines())
    wanted = [("rkey-as-lkey", False), ("objects-left", True)]
    assert [(it["rule"], it["advice"]) for it in written] == wanted


SUITE = """
import pytest

pytestmark = pytest.mark.rdma_cluster(cpus=1, sanitize=True, share="{top}")

@pytest.mark.parametrize("variant", ["bug", "fixed"])
def test_keys(rdma_cluster, variant):
    rdma_cluster[0].run(["{misuse}", "rkey_as_lkey", variant], check=True)

def test_failure(rdma_cluster):
    rdma_cluster[0].run("{misuse} other_psn bug && false", check=True)
"""


def test_plugin_fails_the_test_that_has_a_finding(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        SUITE.format(top=TOP, misuse=programs.ensure() / "misuse")
    )
    output = call(TOP / "scripts/pytest", "-rf", cwd=tmp_path).out
    assert re.findall(r"FAILED \S+::(\S+)", output) == ["test_keys[bug]", "test_failure"], output
    assert "has PSN 1, but 0 is expected" in output


def test_emulator_launcher_and_manual_name_the_same_checks():
    source = (TOP / EMULATOR / "sanitizer/src/checks.rs").read_text()
    names = [it.lower().replace("_", "-") for it in re.findall(r"const (\w+) = ", source)]
    manual = (TOP / "Documentation/sanitizer.rst").read_text()
    assert names == list(CHECKS) == re.findall(r"(?m)^``([a-z-]+)``\n(?:-{3}|    )", manual)
    assert {*WITH_OURS.values(), "objects-left"} == set(names[:-4])


def test_stack_is_known_to_a_device_that_needs_no_doorbell():
    """Such a device can find a request in its ring before it has read the registers' writes."""
    misuse = programs.ensure() / "misuse"
    for cluster in sanitized():
        cluster[0].run(f"for i in $(seq 60); do {misuse} unsignalled_sends bug; done", check=True)
        assert [list(it.stacks) for it in cluster.findings()] == [["posted"]]
