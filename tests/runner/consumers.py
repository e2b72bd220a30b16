# SPDX-License-Identifier: GPL-2.0
"""The suite of the RDMA consumers that only Debian's kernel has."""

from rdma_vm.provision import debian_kernel

from .guest import Guest

_GROUPS = "peer-iser peer-srp peer-9p peer-rds"

SUITES = [Guest("consumers", _GROUPS, kernel=debian_kernel.NAME, peer="rxe").suite()]
