# SPDX-License-Identifier: GPL-2.0
"""Open MPI on several guests, by the command in the manual."""

import re
import textwrap

import pytest
from support import call

from rdma_vm.provision.checkout import TOP

NO_RDMA = "no RoCE or EFA packet passed"


def run_job(*replacements):
    manual = (TOP / "Documentation/clusters.rst").read_text()
    line = textwrap.dedent(re.search(r"(?m)^    rdma-vm .*openmpi.*\n(.+\n)+", manual)[0])
    for old, new in (("rdma-vm", "scripts/rdma-vm --timeout 600"), *replacements):
        assert old in line
        line = line.replace(old, new)
    done = call("sh", "-c", line, cwd=TOP)
    assert done.returncode == 0, done.err
    return sorted(re.findall(r"rank (\d) on (\w+): 0 wrong words", done.out)), done


@pytest.mark.parametrize(("device", "provider"), [("pvrdma", "verbs"), ("efa", "efa")])
def test_job_runs_over_rdma(device, provider):
    counters = ("allreduce'", "allreduce && rdma statistic show'")
    ranks, done = run_job(
        ("--guests", f"--device {device} --guests"), ("verbs", provider), counters
    )
    assert ranks == [(str(rank), f"guest{rank + 1}") for rank in range(4)]
    assert NO_RDMA not in done.err
    assert int(re.search(r"\btx_bytes (\d+)", done.out)[1]) > 1 << 20


def test_job_over_tcp_is_told_so():
    ranks, done = run_job(("--guests 4", "--guests 2"), ("pml cm", "pml ob1 --mca btl tcp,self"))
    assert (len(ranks), NO_RDMA in done.err) == (2, True)
