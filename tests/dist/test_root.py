# SPDX-License-Identifier: GPL-2.0
"""--root, with Debian 12 and its own rdma-core."""

from support import call

from rdma_vm import Cluster
from rdma_vm.provision import host, network


def test_older_rdma_core_moves_data_between_guests(work):
    packages = "--include=ibverbs-providers,ibverbs-utils,rdmacm-utils"
    options = ("--variant=essential", f"--keyring={host.KEYRING}", packages)
    tar = work / "bookworm.tar"
    with tar.open("wb") as file:
        done = call("mmdebstrap", *options, "--format=tar", "bookworm", "-", network.mirror())
        file.write(done.stdout)
    assert done.returncode == 0, done.err

    with Cluster(guests=2, root=tar, timeout=600) as (a, b):
        versions = a.run("ssh guest2 dpkg-query --show libibverbs1; cat /etc/debian_version")
        assert [word[:3] for word in versions.stdout.split()[1:]] == ["44.", "12."], versions
        devices = a.run("ibv_devices", check=True)
        assert ("vmw_pvrdma0" in devices.stdout, devices.stderr) == (True, "")
        server = b.start("rping -s -C 3 -V")
        b.wait_for_port(7174)
        assert a.run("rping -c -a guest2 -C 3 -Vv", check=True).stdout.count("ping data") == 3
        server.wait(check=True)
