# SPDX-License-Identifier: GPL-2.0
"""--kernel-config, with a driver that none of our kernels has."""

from support import RDMA_VM, call

# It builds a kernel.
HOURS = 2


def test_fragment_adds_a_driver(tmp_path):
    (fragment := tmp_path / "my fragment").write_text("CONFIG_RDMA_SIW=m\n")
    script = "modprobe siw && rdma link add siw0 type siw netdev eth0 && ibv_devinfo -d siw0"
    options = ("--kernel-config", fragment, "--device=rxe", "--driver=none")
    done = call(RDMA_VM, *options, "--", "sh", "-c", script, timeout=HOURS * 3600)
    assert "iWARP" in done.out, done.err
