# SPDX-License-Identifier: GPL-2.0
"""Reads a guest's logs for what should fail a run, or explain it."""

import re
from pathlib import Path

from rdma_vm.options import Options
from rdma_vm.provision.parts import Parts

from . import decode, loading, report
from .machine import Machine

_INIT_SAYS = "rdma-vm: "
_ONLY_IN_OUR_PROVIDER = re.compile("IBV_SEND_INLINE|IBV_WR_(LOCAL_INV|BIND_MW|SEND_WITH_INV)")


class Verdict:
    """Each call tells only of what was logged since the last."""

    def __init__(self, machine: Machine, parts: Parts) -> None:
        self._machine, self._parts, self._title = machine, parts, machine.role.title
        self._offsets: dict[tuple[Path, str], int] = {}

    def _news(self, log: Path, subject: str) -> str:
        with log.open("rb") as file:
            start = file.seek(self._offsets.get((log, subject), 0))
            data = file.read()
        # An unfinished line is read again.
        self._offsets[log, subject] = start + data.rfind(b"\n") + 1
        return data.decode(errors="replace")

    def kernel_report(self) -> str | None:
        """Describes the kernel's first report."""
        log = self._machine.console_log
        if not (lines := report.find(self._news(log, "report"))):
            return None
        shown = report.describe(self._parts, lines, log)
        self._news(log, "report")
        return f"{self._title}'s kernel reported a problem; the log is {log}{shown}"

    def dma_fault(self) -> str | None:
        """Describes the first access that the device was denied."""
        log = self._machine.emulator_log
        found = re.search(r"\] (DMA fault .*)", self._news(log, "fault"))
        return found and f"{self._title}'s device had {found[1]}; the log is {log}"

    def unsupported_requests(self, options: Options) -> list[str]:
        """Describes the requests that failed for want of a feature, which no status can say."""
        news = self._news(self._machine.emulator_log, "request")
        # Where ours is at work, such a request is the kernel's.
        stock = options.root or options.provider_for(self._machine.role.device) == "stock"
        hint = f"; --provider rust{' with --driver rust' * (options.driver == 'c')} has it"
        hint *= bool(stock and options.offers_user_queues)
        return [
            f"{self._title}'s device {it}{hint if _ONLY_IN_OUR_PROVIDER.search(it) else ''}"
            for it in re.findall(r"\] (failed a req.*)", news)
        ]

    def _quote(self, trouble: loading.Trouble) -> str:
        lines = "".join(f"\n  {line}" for line in trouble.lines)
        return f"; the log is {self._machine.console_log}{decode.legible(self._parts, lines)}"

    def unbound_devices(self) -> list[str]:
        """Describes the probes by the user's modules that bound nothing, which modprobe hides."""
        found = loading.unbound(self._news(self._machine.console_log, "probe"))
        return [f"in {self._title}, {it.summary}{self._quote(it)}" for it in found]

    def refused_module(self) -> str | None:
        """Describes the user's module that did not load, after which the guest powers off."""
        trouble = loading.refused(self._machine.console_log.read_text(errors="replace"))
        return f"{self._title} {trouble.summary}{self._quote(trouble)}" if trouble else None

    def early_stop(self, cause: str) -> str:
        """Says that the guest stopped, with `cause` or else the last words of its init."""
        log = self._machine.console_log
        _, found, rest = log.read_text(errors="replace").rpartition(_INIT_SAYS)
        why = cause or (rest.partition("\n")[0] if found else "")
        return f"{self._title} stopped early{why and f' ({why})'}; the log is {log}"
