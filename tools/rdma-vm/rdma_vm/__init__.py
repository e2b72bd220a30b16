# SPDX-License-Identifier: GPL-2.0
"""Guests with emulated RDMA devices, for tests. Start with `Cluster`."""

from .errors import GuestError, HangError, MisuseError, SetupError
from .version import VERSION
from .vm.cluster import Cluster
from .vm.command import Process
from .vm.findings import Finding
from .vm.guest import Guest

__all__ = [
    "VERSION",
    "Cluster",
    "Finding",
    "Guest",
    "GuestError",
    "HangError",
    "MisuseError",
    "Process",
    "SetupError",
]
