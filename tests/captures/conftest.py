# SPDX-License-Identifier: GPL-2.0
"""The capture that a suite's guests left, as tshark decodes it."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

# Payloads are noise, in which these would now and then see a broken message of their own.
PAYLOAD_GUESSES = (
    "eth_over_ib",
    "fc_infiniband",
    "iser_infiniband",
    "lnet_ib",
    "mellanox_eoib",
    "nvme_rdma",
    "rpcrdma_infiniband",
    "sdp_infiniband",
    "smb_direct_infiniband",
    "smcr_infiniband",
)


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
        # RoCEv2 leaves the UDP checksum to the ICRC, on IPv6 too.
        line += ["-o", "udp.ignore_ipv6_zero_checksum:TRUE"]
        line += [f"--disable-heuristic={name}" for name in PAYLOAD_GUESSES]
        line += [f"-e{field}" for field in fields]
        output = subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout
        return [tuple(row.split("\t")) for row in output.splitlines()]

    return run
