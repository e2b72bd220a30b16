# SPDX-License-Identifier: GPL-2.0
"""The capture that a suite's guests left, as tshark decodes it."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def capture() -> Path:
    """The capture of the link."""
    return Path(os.environ["RESULTS"], "link.pcap")


@pytest.fixture(scope="session")
def decode(capture: Path) -> Callable[..., list[tuple[str, ...]]]:
    """Returns a function that gives some fields of each frame that matches a display filter."""

    def run(wanted: str, *fields: str) -> list[tuple[str, ...]]:
        line = ["tshark", "-n", "-r", str(capture), "-Y", wanted, "-T", "fields"]
        line += ["-o", "ip.check_checksum:TRUE", "-o", "udp.check_checksum:TRUE"]
        # Payloads are noise, in which the dissectors of RDMA's users would see their own.
        line += ["-o", "infiniband.try_heuristic_first:FALSE"]
        for protocol in ("rpcordma", "smb_direct", "iser", "nvme-rdma", "infiniband_sdp", "smc"):
            line += ["--disable-protocol", protocol]
        line += [f"-e{field}" for field in fields]
        output = subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout
        return [tuple(row.split("\t")) for row in output.splitlines()]

    return run
