# SPDX-License-Identifier: GPL-2.0
"""The pytest plugin, under a pytest of its own."""

import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

from support import call

from rdma_vm.provision.checkout import TOP

SUITE = """
import pytest
from rdma_vm import GuestError

pytestmark = pytest.mark.rdma_cluster(device="rxe", cpus=1)

def test_first(rdma_cluster):
    rdma_cluster[0].run("touch /mark", check=True)

def test_plain_failure(rdma_cluster):
    assert not rdma_cluster[0].run("ls /mark").stdout

@pytest.mark.rdma_cluster(guests=2)
def test_marked(rdma_cluster):
    pass

@pytest.mark.xfail
def test_report(rdma_cluster):
    rdma_cluster[0].run("echo '<4>WARNING: on purpose' >/dev/kmsg; false", check=True)

def test_halted(rdma_cluster):
    rdma_cluster.halt()
    with pytest.raises(GuestError, match="halted"):
        rdma_cluster[0].run("true")

def test_crash_of_a_fresh_guest(rdma_cluster):
    rdma_cluster[0].run("test -e /mark || echo c >/proc/sysrq-trigger")
"""


def outcomes(directory, *options):
    done = call(
        TOP / "scripts/pytest",
        "--junitxml=report.xml",
        *options,
        cwd=directory,
        env={"RDMA_VM_LOGS": "logs"},
    )
    found = ElementTree.parse(directory / "report.xml").iter("testcase")
    return {it.get("name"): "".join(it.itertext()) for it in found}, done.out


def test_each_failure_is_blamed_on_its_test(tmp_path):
    (tmp_path / "test_mine.py").write_text(SUITE)
    failures, output = outcomes(tmp_path)
    assert "3 failed, 2 passed, 1 error" in output, output
    assert "'/mark\\n'" in failures["test_plain_failure"]
    assert "put rdma_cluster in its pytestmark" in failures["test_marked"]
    assert re.search(r"(?s)kernel reported.*WARNING: on purpose", failures["test_report"])
    assert "sysrq triggered crash" in failures["test_crash_of_a_fresh_guest"]
    logs = re.search(r"(?s)_ test_plain_failure _.*?The guests' logs are in (.*?)\n", output)[1]
    assert "WARNING: on purpose" in Path(logs, "guest-console.log").read_text()


def test_sample_suite_passes_under_xdist(tmp_path):
    shutil.copy(TOP / "samples/pytest/test_link.py", tmp_path)
    assert "2 passed" in (output := outcomes(tmp_path, "-n2", "--dist=loadscope")[1]), output
