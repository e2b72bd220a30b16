# SPDX-License-Identifier: GPL-2.0
"""--package, with Open MPI between two guests."""

import re

import pytest
from support import RDMA_VM, call

from rdma_vm.provision.checkout import TOP


@pytest.mark.parametrize(("device", "provider"), [("pvrdma", "verbs"), ("efa", "efa")])
def test_job_runs_over_rdma(device, provider):
    options = [f"--package={name}" for name in ("dropbear-bin", "libopenmpi-dev", "openmpi-bin")]
    options += [f"--device={device}", f"--peer={device}", "--share=.", "--timeout=600"]
    options += ["--peer-run=samples/mpi/run peer"]
    script = f"samples/mpi/run {provider} && rdma statistic show"
    done = call(RDMA_VM, *options, "--", "sh", "-c", script, cwd=TOP)
    assert done.returncode == 0, done.err
    for rank in (0, 1):
        assert f"rank {rank} on guest{rank + 1}: 0 wrong words" in done.out
    assert int(re.search(r"\btx_bytes (\d+)", done.out)[1]) > 1 << 20


def test_unknown_package_is_named():
    done = call(RDMA_VM, "--package", "no-such-package", "--", "true")
    assert done.returncode == 125
    assert "no-such-package" in done.err
    assert "must be in the main component" in done.err
