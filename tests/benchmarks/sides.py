# SPDX-License-Identifier: GPL-2.0
"""The guests that are compared. They stay up, idle, while the others take their turns."""

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from unittest import mock

from suite.boot import MAIN, Boot

from rdma_vm import Guest, SetupError
from rdma_vm.provision import checkout

OUTPUT = checkout.BUILD / "bench"

Figures = dict[str, float]


@dataclass(frozen=True)
class Side:
    """A kind of guest. `name` is its directory of logs."""

    name: str
    driver: str = "rust"
    device: str = "pvrdma"
    peer: str | None = None
    cpus: int = 1
    synchronous: bool = False
    counting: bool = False
    without_quiet_doorbells: bool = False
    provider: str = "stock"
    sanitized: bool = False


class Running:
    """A guest that runs the functions in tests/guest/groups/bench.sh."""

    def __init__(self, side: Side, guest: Guest) -> None:
        self._side, self._guest = side, guest
        self._server = guest.start([MAIN, "bench-server"], settle=0)
        self._requests = itertools.count(1)

    def run(self, request: str) -> Figures:
        """Returns the figures that `request` prints."""
        start = len(self._server.stdout)
        self._server.write(f"{request}\n")
        self._server.wait_for_output(f"end of answer {next(self._requests)}\n")
        text = self._server.stdout[start:]
        with (OUTPUT / self._side.name / "log").open("a") as log:
            log.write(f"$ {request}\n{text}")
        if text.splitlines()[-2] != "status 0":
            raise SetupError(f"'{request}' failed in the guest {self._side.name}:\n{text}")
        return {name: float(value) for name, value in re.findall(r"(?m)^= (\S+) (\S+)$", text)}

    def emulator(self) -> int:
        """Returns the ID of the guest's emulator process."""
        if not (pid := self._guest.emulator_pid):
            raise SetupError(f"the guest {self._side.name} has no emulator")
        return pid


@contextlib.contextmanager
def boot(side: Side) -> Iterator[Running]:
    """Boots a guest. Leaving fails if its kernel has reported anything."""
    shutil.rmtree(OUTPUT / side.name, ignore_errors=True)
    emu = ["--disable quiet-doorbells"] * side.without_quiet_doorbells
    # The benchmarks in the kernel are KUnit suites. The drivers' own would run as they load.
    kunit = ("release", side.peer, "kunit.filter_glob=bench")
    options = {"cpus": side.cpus, "emu": emu, "provider": side.provider, "sanitize": side.sanitized}
    # Benchmarks use one buffer for everything.
    setup = Boot(
        side.name, "", side.driver, side.device, *kunit, options, true_findings=("overlap",)
    )
    variables = {
        "RDMA_VM_POSTED_WRITES": f"{not side.synchronous:d}",
        "_RDMA_VM_COUNT_INSTRUCTIONS": "1" * side.counting,
    }
    with contextlib.ExitStack() as stack:
        with mock.patch.dict(os.environ, variables):
            guest = stack.enter_context(setup.booted(OUTPUT / side.name))
        yield Running(side, guest)
