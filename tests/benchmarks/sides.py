# SPDX-License-Identifier: GPL-2.0
"""The guests that are compared. They stay up, idle, while the others take their turns."""

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from middleware import table
from suite import programs
from suite.boot import MAIN, Boot

from rdma_vm import Guest, SetupError
from rdma_vm.provision import checkout, root
from rdma_vm.provision.step import Step

OUTPUT = checkout.BUILD / "bench"

_HERE = Path(__file__).parent

Figures = dict[str, float]


@dataclass(frozen=True)
class Side:
    """A kind of guest. `name` is its directory of logs.

    Its device lacks the extensions that are `disabled`.
    `copies` of it work at once, on that many `cores` of the host or else on all. With `mpi` each
    is two guests that have Open MPI.
    """

    name: str
    driver: str = "rust"
    device: str = "pvrdma"
    peer: str | None = None
    synchronous: bool = False
    counting: bool = False
    disabled: tuple[str, ...] = ()
    provider: str = "stock"
    sanitized: bool = False
    mpi: bool = False
    qps: int = 1
    copies: int = 1
    cores: int | None = None


class _Server:
    """Runs the functions of tests/guest/groups/bench.sh in one guest."""

    def __init__(self, guest: Guest, directory: Path) -> None:
        self.guest, self._log = guest, directory / "log"
        self._process = guest.start([MAIN, "bench-server"], settle=0)
        self._requests = itertools.count(1)

    def run(self, request: str) -> Figures:
        start = len(self._process.stdout)
        self._process.write(f"{request}\n")
        self._process.wait_for_output(f"end of answer {next(self._requests)}\n")
        text = self._process.stdout[start:]
        with self._log.open("a") as log:
            log.write(f"$ {request}\n{text}")
        if text.splitlines()[-2] != "status 0":
            raise SetupError(f"'{request}' failed in the guest {self._log.parent.name}:\n{text}")
        return {name: float(value) for name, value in re.findall(r"(?m)^= (\S+) (\S+)$", text)}


class Running:
    """The copies of a side."""

    def __init__(self, servers: list[_Server]) -> None:
        self._servers = servers

    def run(self, request: str) -> Figures:
        """Returns the figures that `request` prints in the slowest copy."""
        with ThreadPoolExecutor(len(self._servers)) as threads:
            answers = threads.map(lambda it: it.run(request), self._servers)
        return max(answers, key=lambda it: it.get("seconds", 0) - it.get("rate", 0))

    def emulator(self) -> int:
        """Returns the ID of the first guest's emulator process."""
        if not (pid := self._servers[0].guest.emulator_pid):
            raise SetupError("the guest has no emulator")
        return pid


@contextlib.contextmanager
def _on_cores(count: int | None) -> Iterator[None]:
    """What starts meanwhile stays on that many cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _build_allreduce(directory: Path) -> None:
    source, program = map(checkout.in_sandbox, (_HERE / "allreduce.c", directory / "allreduce"))
    mpicc = ["mpicc", "-O2", "-Wall", "-Werror", source, "-o", program]
    step = Step("building the MPI benchmark", directory / "build.log")
    step.run(checkout.command(root.guest(table.PACKAGES), mpicc))


def _setup(side: Side) -> Boot:
    return Boot(
        side.name,
        "",
        side.driver,
        side.device,
        kernel="release",
        peer=side.peer,
        # The benchmarks in the kernel are KUnit suites. The drivers' own would run as they load.
        append="kunit.filter_glob=bench",
        options={
            "emu": [f"--disable {it}" for it in side.disabled],
            "provider": side.provider,
            "sanitize": side.sanitized,
            "package": list(table.PACKAGES if side.mpi else programs.PACKAGES),
            **({"guests": 2} if side.mpi else {}),
        },
        fragment=_HERE / "siw.config" if side.driver == "siw" else None,
        # Benchmarks use one buffer for everything.
        true_findings=("overlap",),
    )


@contextlib.contextmanager
def boot(side: Side) -> Iterator[Running]:
    """Boots a side's guests. Leaving fails if their kernels have reported anything."""
    variables = {
        "RDMA_VM_POSTED_WRITES": f"{not side.synchronous:d}",
        "_RDMA_VM_COUNT_INSTRUCTIONS": "1" * side.counting,
    }
    servers = []
    with contextlib.ExitStack() as stack:
        for copy in range(side.copies):
            directory = OUTPUT / (f"{side.name}-{copy}" if copy else side.name)
            shutil.rmtree(directory, ignore_errors=True)
            with mock.patch.dict(os.environ, variables), _on_cores(side.cores):
                guest = stack.enter_context(_setup(side).booted(directory))
            if side.mpi:
                _build_allreduce(directory)
            servers.append(_Server(guest, directory))
        yield Running(servers)
