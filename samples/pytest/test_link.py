# SPDX-License-Identifier: GPL-2.0
"""A suite on two guests. With rdma-vm installed by pip, run it with: pytest test_link.py"""

import pytest

from rdma_vm import Cluster

# The tests of this module share these guests.
pytestmark = pytest.mark.rdma_cluster(guests=2, timeout=300)


def test_data_arrives_over_a_lossy_wire(rdma_cluster: Cluster) -> None:
    a, b = rdma_cluster
    server = b.start("rping -s -p 7000 -C 20 -V")
    b.wait_for_port(7000)
    a.fault("loss,after=10,count=3")
    client = a.run(f"rping -c -a {b.address} -p 7000 -C 20 -V -v", check=True)
    server.wait(check=True)
    assert client.stdout.count("ping data") == 20
    assert a.counters()["retransmitted_packets"] > 0


def test_cut_link_fails_a_transfer(rdma_cluster: Cluster) -> None:
    a, b = rdma_cluster
    writes = "ib_write_bw --gid-index=1 --duration=600 --margin=1"
    server = b.start(writes)
    b.wait_for_port(18515)
    before = b.counters()["rx_bytes"]
    client = a.start(f"{writes} {b.address}", settle=0)
    while b.counters()["rx_bytes"] < before + (1 << 20):
        assert client.returncode is None, client.stderr

    b.cut_link()
    try:
        failed = client.wait()
    finally:
        b.mend_link()
        server.kill()
    assert failed.returncode != 0
    assert "Failed status 12" in failed.stderr  # IBV_WC_RETRY_EXC_ERR
