# SPDX-License-Identifier: GPL-2.0
"""The suites of `make distcheck`. The longest come first."""

from . import host
from .suite import Suite

SUITES = [
    Suite(f"dist-{name}", host.pytest_on_host(f"tests/dist/test_{name}.py"), "release")
    for name in ("debian", "graft", "config", "install", "bundle", "modules", "unfit", "mpi")
]
