# SPDX-License-Identifier: GPL-2.0
"""Ends a QEMU whose memory is filling with register writes that the emulator does not take.

QEMU queues posted writes without limit, and PVRDMA's provider makes one for every empty poll. Only
memory is measured, and never time, so a busy host or a guest that gdb holds cannot set this off.
"""

import contextlib
import re
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from .machine import Machine

LIMIT_MEBIBYTES = 512

_POLL_SECONDS = 0.5
# QEMU's translated code, up to 1 GiB of it, is its only memory that is writable and executable.
_CODE = re.compile(r" rwxp .*?^Anonymous: *(\d+)", re.MULTILINE | re.DOTALL)


def _is_over_limit(pid: int) -> bool:
    """The guest's memory is shared, and so is not anonymous."""
    found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(errors="replace"))
    excess = int(found[1]) - (LIMIT_MEBIBYTES << 10) if found else 0
    if excess <= 0:
        return False
    code = _CODE.findall(Path(f"/proc/{pid}/smaps").read_text(errors="replace"))
    return excess > sum(map(int, code))


@contextlib.contextmanager
def bounded(machines: Iterable[Machine]) -> Iterator[None]:
    """Watches from a thread, since ours may be blocked on a reader of the command's output.

    No child can be started safely meanwhile.
    """
    done = threading.Event()
    emulated = [machine for machine in machines if machine.emulator]

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            for machine in emulated:
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    if machine.qemu.returncode is None and _is_over_limit(machine.qemu.pid):
                        machine.abort(
                            f"the {machine.name}'s emulator is not taking the device's register "
                            f"writes, and QEMU has grown past {LIMIT_MEBIBYTES} MiB to queue them; "
                            f"the log is {machine.emulator_log}"
                        )

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
