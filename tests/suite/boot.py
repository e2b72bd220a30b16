# SPDX-License-Identifier: GPL-2.0
"""Suites that run groups of tests/guest/groups in a guest."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rdma_vm import Cluster, Guest, MisuseError, arguments, kconfig, process
from rdma_vm.provision import checkout, kernels, modules

from . import programs, results

# The benchmarks use this file too, and have no pytest.
if TYPE_CHECKING:
    from .cases import Cases

MAIN = str(checkout.TOP / "tests/guest/main")

# Each process loads every provider that has a file here, which takes an emulated CPU a while.
_FORGET_OTHER_VENDORS = """cd /etc/libibverbs.d
    rm $(ls | grep -Ev '^(efa|rxe|siw|vmw_pvrdma)[.]')"""
_SIW_FOR_RXE = "rdma link delete rxe0 && modprobe siw && rdma link add siw0 type siw netdev eth0"


@contextlib.contextmanager
def _busy_host() -> Iterator[None]:
    with contextlib.ExitStack() as stack, open(os.devnull, "wb") as nowhere:
        for _ in os.sched_getaffinity(0):
            stack.enter_context(process.child(["sh", "-c", "while :; do :; done"], nowhere))
        yield


@dataclass(frozen=True)
class Boot:
    """One boot, with `options` for its Cluster. A kernel that has KUnit runs that too.

    `fragment` changes the configuration of `kernel`, as --kernel-config does.
    `judge` names tests in tests/captures, to run on the capture of the link.
    `soak` asks the groups for their long runs, and holds them to their limits on the wall clock.
    `busy` runs an endless loop on each core of the host meanwhile.
    `true_findings` are the sanitizer's rules that the programs are known to break.
    """

    name: str
    groups: str
    driver: str = "rust"
    device: str = "pvrdma"
    kernel: str = ""
    peer: str | None = None
    append: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    fragment: Path | None = None
    judge: str | None = None
    soak: bool = False
    busy: bool = False
    timeout: int = 1200
    true_findings: tuple[str, ...] = ()

    @contextlib.contextmanager
    def booted(self, directory: Path, only: str = "") -> Iterator[Guest]:
        """Yields the first guest, whose logs and results go to `directory`."""
        # A run on the stock drivers has the test modules only if they were built before.
        linux = kernels.ensure(
            self.kernel, added=kconfig.read(self.fragment) if self.fragment else None
        )
        modules.ensure(linux)
        env = {"DEVICE": self.device, "DRIVER": self.driver, "SOAK": "1" * self.soak, "ONLY": only}
        env |= {"PROGRAMS": str(programs.ensure()), "RESULTS": str(directory)}
        env["SANITIZED"] = "1" * bool(self.options.get("sanitize"))
        options: dict[str, Any] = {"cpus": 1, "device": self.device, "driver": self.driver}
        options |= {"device": "rxe", "driver": None} if self.driver in ("rxe", "siw") else {}
        options |= {"package": programs.PACKAGES} | self.options
        provider_for = arguments.from_keywords(options | {"peer": self.peer}).provider_for
        env["PROVIDER"] = provider_for(options["device"])
        cluster = Cluster(
            **options,
            kernel=self.kernel or None,
            kernel_config=self.fragment or (),
            append=["kunit.enable=1"] * linux.has("KUNIT") + [self.append],
            peer=self.peer,
            share=checkout.TOP,
            env=env,
            pcap=directory / "link.pcap" if self.judge else None,
            logs=directory,
            timeout=self.timeout,
        )
        with _busy_host() if self.busy else contextlib.nullcontext(), cluster:
            for guest in cluster if self.driver == "siw" else ():
                guest.run(_SIW_FOR_RXE, check=True)
            if self.peer:
                for guest in cluster:
                    guest.run(_FORGET_OTHER_VENDORS, check=True)
                serve = ["sh", "-c", 'exec "$0" --serve >"$RESULTS/peer.log" 2>&1', MAIN]
                cluster[1].start(serve, env={"PROVIDER": provider_for(self.peer)}, settle=0)
            yield cluster[0]
            if others := [
                str(it) for it in cluster.findings() if it.rule not in self.true_findings
            ]:
                raise MisuseError(*others)

    def run_groups(self, cases: "Cases", guest: Guest) -> None:
        """Reports what they found, even if the guest is lost meanwhile."""
        status = 0
        with (cases.directory / "log").open("w+b", buffering=0) as log:
            argv = [MAIN, *self.groups.split()]
            try:
                main = guest.start(argv, stdout=log.write, stderr=log.write, settle=0)
                status = main.wait().returncode
            finally:
                ended = results.Ended(status, Path(log.name).read_text(errors="replace"))
                found = results.from_tap(ended.output)
                cases.report(ended.explain(found + results.in_files(cases.directory, cases.only)))

    def run(self, cases: "Cases") -> None:
        """Is the whole suite."""
        with self.booted(cases.directory, cases.only) as guest:
            self.run_groups(cases, guest)
        # The judges expect the traffic of every case.
        if self.judge and not cases.only:
            cases.run_pytest_in_root(f"captures/{self.judge}")
        cases.finish()
