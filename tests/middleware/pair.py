# SPDX-License-Identifier: GPL-2.0
"""Runs the table's cases between two guests."""

import contextlib
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from suite.results import Case, Status, failure

from rdma_vm import Cluster, Guest, GuestError, Process

from .table import LOST_RACE, PACKETS, Row

# For each device, its port as UCX names it, and its counters of packets in each direction.
_PORTS = {"pvrdma": "vmw_pvrdma0:1", "rxe": "rxe0:1"}
_COUNTERS = {"pvrdma": ("rx_packets", "tx_packets"), "rxe": ("rcvd_pkts", "sent_pkts")}

# On a pipe, servers hold their output back, and ucx_perftest takes itself for a rank of MPI's.
_TERMINAL = (24, 200)
# Only a hang takes this long.
_SECONDS = 300


def _await_ends(processes: list[Process]) -> None:
    """Stops waiting once one has failed, as the other may then never end."""
    for _ in range(_SECONDS):
        running = [it for it in processes if it.returncode is None]
        if not running or any(it.returncode for it in processes):
            return
        with contextlib.suppress(subprocess.TimeoutExpired):
            running[0].wait(timeout=1)


class Pair:
    """Two guests with `device`. Commands start in `directory`, which also gets the logs."""

    def __init__(
        self, device: str, packages: Iterable[str], directory: Path, *, sanitize: bool = False
    ) -> None:
        self._device, self._directory = device, directory
        self.cluster = Cluster(
            guests=2,
            cpus=1,
            device=device,
            package=list(packages),
            share=directory,
            env={"PORT": _PORTS[device]},
            logs=directory / device,
            timeout=_SECONDS,
            sanitize=sanitize,
        )

    def _packets(self) -> list[int]:
        counters = self.cluster[1].counters()
        return [counters[name] for name in _COUNTERS[self._device]]

    def _start(self, guest: Guest, command: str) -> Process:
        return guest.start(command, cwd=self._directory, terminal=_TERMINAL, settle=0)

    def _converse(self, row: Row) -> tuple[bool, str]:
        """Returns whether both sides ended well, and what they printed."""
        client, server = self.cluster
        started = []
        # What they printed says why, and the cluster's end reports a guest that has failed.
        with contextlib.suppress(subprocess.TimeoutExpired, GuestError):
            if row.server:
                started.append(self._start(server, row.server))
                started[0].wait_for_output(row.ready)
            if row.port:
                server.wait_for_port(row.port)
            started.append(self._start(client, row.client))
            _await_ends(started)
        statuses = [it.returncode for it in started]
        transcript = "".join(f"$ {it.args}\n{it.stdout}status {it.returncode}\n" for it in started)
        for process in started:
            if process.returncode is None:
                process.kill()
                process.wait()
        return statuses == [0] * (1 + bool(row.server)), transcript.replace("\r", "")

    def run(self, row: Row) -> Case:
        """Runs one case. One that Soft-RoCE cannot pass is skipped, if it fails as it should."""
        name, before = f"{self._device}/{row.name}", self._packets()
        on_rxe = self._device == "rxe"
        ended_well, transcript = self._converse(row.for_rxe() if on_rxe else row)
        received, sent = (now - then for now, then in zip(self._packets(), before, strict=True))
        transcript += f"guest2's device received {received} packets, and sent {sent}\n"
        findings = self.cluster.findings()
        transcript += "".join(f"{it}\n" for it in findings)
        with (self._directory / f"{self._device}.log").open("a") as log:
            print(f"# {name}\n{transcript}", file=log)

        if on_rxe and (gap := row.gap_on_rxe) and gap.symptom:
            if ended_well or gap.symptom not in transcript:
                return failure(name, f"{transcript}It should have failed with: {gap.symptom}")
            return Case(name, Status.SKIPPED, gap.cause)
        if LOST_RACE in transcript:
            return Case(name, Status.SKIPPED, "perftest connected before its server listened")
        if not (ended_well and re.search(row.success, transcript, re.MULTILINE)):
            return failure(name, f"{transcript}It should have ended well, with: {row.success}")
        if any(it.rule not in row.true_findings for it in findings):
            return failure(name, f"{transcript}Known to be true: {row.true_findings}")
        if max(received, sent) < PACKETS:
            return failure(name, f"{transcript}RDMA would have taken at least {PACKETS}")
        return Case(name, Status.PASSED)
