# SPDX-License-Identifier: GPL-2.0
"""Open MPI on several guests, by the command in the manual."""

import re
import textwrap

import pytest
from support import call

from rdma_vm.provision.checkout import TOP

MANUAL = (TOP / "Documentation/clusters.rst").read_text()
LIBFABRIC = re.search(r"--mca pml cm .*", MANUAL)[0]
NO_RDMA = "no RoCE or EFA packet passed"


def run_job(*replacements):
    line = textwrap.dedent(re.search(r"(?m)^    rdma-vm .*openmpi.*\n(.+\n)+", MANUAL)[0])
    for old, new in (("rdma-vm", "scripts/rdma-vm --timeout 600"), *replacements):
        assert old in line
        line = line.replace(old, new)
    done = call("sh", "-c", line, cwd=TOP)
    assert done.returncode == 0, done.err
    return sorted(re.findall(r"rank (\d) on (\w+): 0 wrong words", done.out)), done


@pytest.mark.parametrize(
    ("options", "choice"),
    [
        pytest.param("", "", id="plain"),
        pytest.param("", LIBFABRIC, id="libfabric"),
        pytest.param("--provider stock", LIBFABRIC, id="stock"),
        pytest.param("--device efa", LIBFABRIC.replace("verbs", "efa"), id="efa"),
    ],
)
def test_job_runs_over_rdma(options, choice):
    ranks, done = run_job(
        ("--guests", f"{options} --guests"),
        ("mpirun", f"mpirun {choice}"),
        ("allreduce'", "allreduce && rdma statistic show'"),
    )
    assert ranks == [(str(rank), f"guest{rank + 1}") for rank in range(4)]
    assert NO_RDMA not in done.err
    assert int(re.search(r"\btx_bytes (\d+)", done.out)[1]) > 1 << 20


def test_own_setting_wins_and_tcp_is_told_so():
    setting = "mkdir -p ~/.openmpi; echo pml=ob1 >~/.openmpi/mca-params.conf"
    everywhere = f'{setting}; ssh guest2 "{setting}"; mpirun'
    ranks, done = run_job(("--guests 4", "--guests 2"), ("mpirun", everywhere))
    assert (len(ranks), NO_RDMA in done.err) == (2, True)
