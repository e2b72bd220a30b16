# SPDX-License-Identifier: GPL-2.0
"""Steps of set-up: progress on the terminal, and the full output in a file."""

import os
import shutil
import signal
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from rdma_vm import process
from rdma_vm.errors import SetupError, disk_full
from rdma_vm.messages import say

from . import diagnostics

_QUIET_SECONDS = 2
_PROGRESS_SECONDS = 30
_LINES_ON_FAILURE = 40
_TAIL_BYTES = 1 << 16
_NEARLY_FULL_BYTES = 1 << 20


def tail(log: Path, count: int) -> list[str]:
    """Returns the last `count` lines of `log` that hold text."""
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        lines = file.read().decode(errors="replace").splitlines()
    return [line for line in lines if line.strip()][-count:]


def need_space(path: Path, gibibytes: float) -> None:
    """Fails now rather than minutes into a step that cannot fit."""
    if shutil.disk_usage(path).free < gibibytes * (1 << 30):
        raise disk_full(path)


class Step:
    """One piece of work, made of commands that share a log. A quick one prints nothing.

    One that compiles modules has `places`, which maps the sandbox's directories to the host's. Its
    failure shows the compilers' first errors, with the host's paths.
    """

    def __init__(self, title: str, log: Path, places: Mapping[str, Path] | None = None) -> None:
        self._title = title
        self._log = log
        self._places = places
        self._start = time.monotonic()
        self._announced = False
        log.write_bytes(b"")

    def run(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stop: signal.Signals = signal.SIGKILL,
        remedies: Mapping[str, str] | None = None,
    ) -> None:
        """Runs `argv` beside the log. `remedies` maps text in a failure's output to advice."""
        with (
            self._log.open("ab") as log,
            process.child(argv, log, env=env, cwd=self._log.parent, stop=stop) as child,
        ):
            while not process.ended_within(
                child, _PROGRESS_SECONDS if self._announced else _QUIET_SECONDS
            ):
                self._show_progress()
        if child.returncode:
            raise self._failure(remedies or {})

    def _show_progress(self) -> None:
        if self._announced:
            minutes, seconds = divmod(int(time.monotonic() - self._start), 60)
            latest = " ".join("".join(tail(self._log, 1)).split())
            say(f"  {minutes:2}:{seconds:02}  {latest[:80]}")
        else:
            say(f"{self._title}; the log is {self._log}")
            self._announced = True

    def _failure(self, remedies: Mapping[str, str]) -> SetupError:
        output = "\n".join(tail(self._log, _LINES_ON_FAILURE))
        # On a full disk the complaint may not have fitted into the log.
        full = shutil.disk_usage(self._log.parent).free < _NEARLY_FULL_BYTES
        if full or "No space left on device" in output or "Disk quota exceeded" in output:
            return disk_full(self._log.parent)
        if self._places is not None:
            output = diagnostics.first_errors(self._log.read_text(errors="replace")) or output
        advice = next((f"\n{remedy}" for sign, remedy in remedies.items() if sign in output), "")
        output = diagnostics.on_host(output, self._places or {})
        return SetupError(f"{self._title} failed:\n{output}\nThe full log is {self._log}{advice}")
