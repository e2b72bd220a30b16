# SPDX-License-Identifier: GPL-2.0
"""The build cache, which all checkouts of one user share."""

import fcntl
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

CONFIG = Path(__file__).resolve().parent.parent / "config"


def directory() -> Path:
    """Returns the top of the cache."""
    if chosen := os.environ.get("RDMA_VM_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rust-rdma"


def key(*inputs: str) -> str:
    """Names a cache entry after everything that went into it."""
    return hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:12]


def entry(name: str, fill: Callable[[Path], None]) -> Path:
    """Returns the directory `name`, calling `fill` on it unless that once succeeded.

    After an interruption `fill` sees what it left, and may resume from there.
    """
    path = directory() / name
    done = path / ".done"
    if not done.exists():
        path.mkdir(parents=True, exist_ok=True)
        with (path / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                fill(path)
                done.touch()
    return path
