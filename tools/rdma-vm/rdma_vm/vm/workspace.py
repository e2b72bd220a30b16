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

from rdma_vm.provision import checkout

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


def _claim(directory_fd: int) -> bool:
    try:
        fcntl.flock(directory_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _prune(runs: Path) -> None:
    for old in sorted(runs.iterdir())[:-_RUNS_KEPT]:
        with contextlib.suppress(OSError), opened(old) as fd:
            if _claim(fd):
                shutil.rmtree(old)


def _claim_directory(stack: contextlib.ExitStack, named: Path | None) -> Path:
    """Returns a directory that no other run is using, since its logs decide the exit status."""
    chosen = named or os.environ.get("RDMA_VM_LOGS")
    parent = Path(chosen).absolute() if chosen else checkout.BUILD / "runs"
    parent.mkdir(parents=True, exist_ok=True)
    if not chosen:
        _prune(parent)
    elif _claim(stack.enter_context(opened(parent))):
        return parent
    run = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-", time.gmtime()), dir=parent))
    _claim(stack.enter_context(opened(run)))
    return run


@contextlib.contextmanager
def create(logs: Path | None = None) -> Iterator[Workspace]:
    """Yields a new workspace, in `logs` if no other run is using that."""
    with contextlib.ExitStack() as stack:
        run = _claim_directory(stack, logs)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=run))
        yield Workspace(run, stack.enter_context(opened(Path(scratch))))
