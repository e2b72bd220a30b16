# SPDX-License-Identifier: GPL-2.0
"""Faults that are committed on purpose, and that rdma-vm must report."""

import pytest
from suite.boot import MAIN, Boot
from suite.cases import each

from rdma_vm import GuestError

REPORTS = {
    "canary-use-after-free": "BUG: KASAN: slab-use-after-free in canary_use_after_free",
    "canary-leak": "unreferenced object",
    "canary-sleep-in-atomic": "BUG: sleeping function called from invalid context",
    "canary-unmapped-dma": "DMA fault 1: ",
}


def canary(fault, append=""):
    append = f"rdma_canary.fault={fault} {append}"
    return Boot(f"canary-{fault}", "canary", "none", kernel="debug", append=append)


@each(
    canary("leak", "kmemleak=on"),
    canary("use-after-free"),
    canary("sleep-in-atomic"),
    Boot("canary-unmapped-dma", "unmapped-dma", kernel="debug", options={"iommu": True}),
)
def test_canary(cases, boot):
    def reported():
        expected = pytest.raises(GuestError, match=REPORTS[boot.name])
        with expected, boot.booted(cases.directory) as guest:
            guest.run([MAIN, boot.groups])

    cases.check("reported", reported)
    cases.finish()
