# SPDX-License-Identifier: GPL-2.0
"""Notices a QEMU whose memory is filling with register writes that the emulator does not take.

QEMU queues posted writes without limit, and PVRDMA's provider makes one for every empty poll. Only
memory is measured, and never time, so a busy host or a guest that gdb holds cannot set this off.
"""

import contextlib
import re
from pathlib import Path

LIMIT_MEBIBYTES = 512

# QEMU's translated code, up to 1 GiB of it, is its only memory that is writable and executable.
_CODE = re.compile(r" rwxp .*?^Anonymous: *(\d+)", re.MULTILINE | re.DOTALL)


def _read(pid: int, name: str) -> str:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    return ""


class Gauge:
    """Watches the memory of one QEMU."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._code_kibibytes = 0

    def is_over_limit(self) -> bool:
        """The guest's memory is shared, and so is not anonymous."""
        found = re.search(r"RssAnon:\s*(\d+)", _read(self._pid, "status"))
        excess = int(found[1]) - (LIMIT_MEBIBYTES << 10) if found else 0
        # Measuring the code walks every page of the guest, so the last figure serves while it can.
        if excess > self._code_kibibytes:
            self._code_kibibytes = sum(map(int, _CODE.findall(_read(self._pid, "smaps"))))
        return excess > self._code_kibibytes
