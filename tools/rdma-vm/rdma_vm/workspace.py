# SPDX-License-Identifier: GPL-2.0
"""One run's directory: its logs, which stay, and its sockets and images, which do not."""

import contextlib
import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import checkout

_RUNS_KEPT = 200


@dataclass(frozen=True)
class Workspace:
    """Where a run keeps its files."""

    logs: Path
    scratch_fd: int

    def scratch(self, name: str) -> str:
        """Returns a path that is valid here and in children that inherit `scratch_fd`.

        It fits a socket address however deep the checkout lies, and needs no quoting.
        """
        return f"/proc/self/fd/{self.scratch_fd}/{name}"


@contextlib.contextmanager
def opened(directory: Path) -> Iterator[int]:
    """Yields a descriptor of `directory`."""
    fd = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield fd
    finally:
        os.close(fd)


def _prune(runs: Path) -> None:
    for old in sorted(runs.iterdir())[:-_RUNS_KEPT]:
        with contextlib.suppress(OSError), opened(old) as fd:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(old)


def _run_directory() -> Path:
    if chosen := os.environ.get("RDMA_VM_LOGS"):
        Path(chosen).mkdir(parents=True, exist_ok=True)
        return Path(chosen).absolute()
    runs = checkout.BUILD / "runs"
    runs.mkdir(parents=True, exist_ok=True)
    _prune(runs)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-", time.gmtime()), dir=runs))


@contextlib.contextmanager
def create() -> Iterator[Workspace]:
    """Yields a new workspace."""
    run = _run_directory()
    with (
        opened(run) as in_use,
        tempfile.TemporaryDirectory(dir=run) as scratch,
        opened(Path(scratch)) as scratch_fd,
    ):
        fcntl.flock(in_use, fcntl.LOCK_SH)
        yield Workspace(run, scratch_fd)
