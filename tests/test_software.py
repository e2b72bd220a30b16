# SPDX-License-Identifier: GPL-2.0
"""The suite of software devices, on samples/rdma_loopback."""

from dataclasses import replace

from suite.boot import MAIN, Boot
from suite.cases import each

from rdma_vm.provision import checkout

OPTIONS = {"module": checkout.TOP / "samples/rdma_loopback", "cpus": 2}
# Other suites run the KUnit cases of the abstractions, which would start as those are loaded.
QUIET_BOOT = "kunit.filter_glob=none"


@each(Boot("software", "software", "none", kernel="debug", append=QUIET_BOOT, options=OPTIONS))
def test_software(cases, boot):
    def on_debian():
        with replace(boot, kernel="debian").booted(cases.directory / "debian") as guest:
            guest.run([MAIN, "--call", "link_comes_and_goes"], check=True)

    cases.check("debian/link-comes-and-goes", on_debian)
    boot.run(cases)
