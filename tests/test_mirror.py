# SPDX-License-Identifier: GPL-2.0
"""The operations that no real driver has, on a driver that reflects them."""

from pathlib import Path

from suite.boot import Boot
from suite.cases import each

DRIVER = Path(__file__).parent / "drivers/rdma_mirror"


@each(Boot("mirror", "mirror", "none", kernel="debug", options={"module": DRIVER}))
def test_mirror(cases, boot):
    boot.run(cases)
