# SPDX-License-Identifier: GPL-2.0
"""Suites that boot a guest."""

import gzip
import importlib
import io
import random
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from rdma_vm.provision import built_kernel, cache, checkout, kernels, modules, root, source
from rdma_vm.provision.step import Step

from . import host, results
from .results import Case, Status
from .suite import Context, Steps, Suite

_TESTING = checkout.TOP / "tests"
_MAIN = _TESTING / "guest/main"
_PACKAGES = cache.words(_TESTING / "guest/packages.list")
_PROGRAMS = checkout.BUILD / "test-programs"
# Each has a Makefile that builds into the directory O.
_PROGRAM_SOURCES = (
    "consumers",
    "efa",
    "stress",
    "verbs",
    "workload",
)
_RDMA_CORE_TESTS = "usr/share/doc/rdma-core/tests"
_KERNEL_REPORT = 125
_NOISE_BYTES = 64 << 20


def unpack_rdma_core(tree: Path, into: Path) -> None:
    """Debian ships the larger of rdma-core's tests compressed."""
    into.mkdir(parents=True, exist_ok=True)
    for file in (tree / _RDMA_CORE_TESTS).glob("*.py*"):
        text = file.read_bytes()
        packed = file.suffix == ".gz"
        (into / file.name.removesuffix(".gz")).write_bytes(
            gzip.decompress(text) if packed else text
        )


def prepare(names: set[str]) -> None:
    """Builds what guests on the kernels `names` run, outside any suite's time limit."""
    tree = root.guest(_PACKAGES)

    def build(path: Path) -> None:
        output = host.in_sandbox(path)
        step = Step("building the test programs", path / "log")
        for name in _PROGRAM_SOURCES:
            step.run(
                checkout.command(tree, ["make", "-C", f"tests/programs/{name}", f"O={output}"])
            )
        (path / "noise").write_bytes(random.Random(0).randbytes(_NOISE_BYTES))
        unpack_rdma_core(tree, path / "rdma-core/tests")
        step.run(checkout.command(tree, ["python3", "-m", "compileall", f"{output}/rdma-core"]))

    sources = [*(_TESTING / "programs" / name for name in _PROGRAM_SOURCES), Path(__file__)]
    version = cache.key(str(tree), cache.fingerprint(sources))
    cache.refresh(_PROGRAMS, build, version)
    for name in sorted(names):
        modules.ensure(kernels.ensure(name))


def _read_ktap(text: str) -> list[Case]:
    tools = str(source.ensure().tree / "tools/testing/kunit")
    if tools not in sys.path:
        sys.path.append(tools)
    silent = importlib.import_module("kunit_printer").Printer(output=io.StringIO())
    parser = importlib.import_module("kunit_parser")
    return results.from_kunit(parser.parse_run_tests(text.splitlines(), silent))


def _subsuites(context: Context) -> list[Case]:
    cases = []
    for file in sorted(context.directory.glob("*.*tap")):
        read = _read_ktap if file.suffix == ".ktap" else results.from_tap
        found = read(file.read_text(errors="replace"))
        if not found and not context.only:
            found = [results.failure("(empty)", "no case ran")]
        cases += [case.under(file.stem.replace(",", "/")) for case in found]
    return [case for case in cases if context.only in case.name or case.status is Status.FAILED]


@dataclass(frozen=True)
class Guest:
    """One boot, which runs `groups` of tests/guest/groups.

    `kernel` names one in place of the default. KUnit then runs, if that has it.
    `judge` names tests in tests/captures, to run on the capture of the link.
    `soak` asks the groups for their long runs, and holds them to their limits on the wall clock.
    `rig` boots with tests/rig, whose guest may reboot and ask things of the host.
    """

    name: str
    groups: str
    driver: str = "rust"
    kernel: str = ""
    peer: str | None = None
    append: str = ""
    options: tuple[str, ...] = ()
    judge: str | None = None
    soak: bool = False
    rig: bool = False
    timeout: int = 1200
    device: str = "pvrdma"

    def command(self, context: Context) -> list[str]:
        """Returns the command line that boots the guest."""
        env = {
            "DEVICE": self.device,
            "DRIVER": self.driver,
            "ONLY": context.only,
            "PROGRAMS": _PROGRAMS,
            "RESULTS": context.directory,
            "SOAK": "1" if self.soak else "",
        }
        program = "tests/rig" if self.rig else "scripts/rdma-vm"
        line = ["env", f"RDMA_VM_LOGS={context.directory}", program]
        line += ["--timeout", str(self.timeout)]
        emulated = ["--device", self.device, "--driver", self.driver]
        line += ["--device", "rxe"] if self.driver == "rxe" else emulated
        line += ["--kernel", self.kernel] if self.kernel else []
        line += ["--append", "kunit.enable=1"] if self.kernel in built_kernel.FLAVOURS else []
        line += ["--append", self.append, "--share", str(checkout.TOP)]
        line += [f"--package={name}" for name in _PACKAGES]
        line += self.options
        for name, value in env.items():
            line += ["--env", f"{name}={value}"]
        if self.peer:
            line += ["--peer", self.peer, "--peer-run", shlex.join([str(_MAIN), "--serve"])]
            line += ["--peer-wait", "0"]
        if self.judge:
            line += ["--pcap", str(context.directory / "link.pcap")]
        return [*line, "--", str(_MAIN), *self.groups.split()]

    def _steps(self, context: Context) -> Steps:
        ended = yield self.command(context)
        cases = ended.explain(results.from_tap(ended.output) + _subsuites(context))
        # The judges expect the traffic of every case.
        if self.judge and not context.only:
            cases += yield from host.pytest_in_root(context, f"captures/{self.judge}")
        return cases

    def suite(self) -> Suite:
        """Returns the boot as a suite."""
        return Suite(self.name, self._steps, self.kernel or kernels.default())


def canary(fault: str, report: str) -> Suite:
    """Returns a suite that commits `fault` on the debug kernel, and wants it reported."""
    scan = "kmemleak=on" if fault == "leak" else ""
    append = f"rdma_canary.fault={fault} {scan}"
    return reported(Guest(f"canary-{fault}", "canary", "none", "debug", append=append), report)


def reported(guest: Guest, report: str) -> Suite:
    """Returns a suite in which rdma-vm must end the run of `guest` with `report` and 125."""

    def steps(context: Context) -> Steps:
        if context.only not in "reported":
            return []
        ended = yield guest.command(Context(context.directory, ""))
        if report not in ended.output:
            return [results.failure("reported", f"{ended.output}\nrdma-vm never said: {report}")]
        return ended.explain([Case("reported", Status.PASSED)], _KERNEL_REPORT)

    return Suite(guest.name, steps, guest.suite().kernel)
