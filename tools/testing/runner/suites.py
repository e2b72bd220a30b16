# SPDX-License-Identifier: GPL-2.0
"""Every suite. The longest come first, so that the last jobs end together."""

from . import host
from .suite import Suite

SUITES = [
    Suite("lint", host.tap("scripts/lint")),
    Suite("emulator", host.cargo),
    Suite("rdma-vm", host.rdma_vm),
    Suite("harness", lambda context: host.pytest_in_root(context, "harness")),
]
