# SPDX-License-Identifier: GPL-2.0
"""The build cache, which all checkouts of one user share."""

import contextlib
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from rdma_vm.errors import SetupError
from rdma_vm.messages import say


def directory() -> Path:
    """Returns the top of the cache."""
    if chosen := os.environ.get("RDMA_VM_CACHE"):
        return Path(chosen).resolve()
    base = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if base.parts[0] == "~":
        raise SetupError("this user has no home. Name a directory for logs in RDMA_VM_CACHE.")
    return base.resolve() / "rust-rdma"


def key(*inputs: str) -> str:
    """Names a cache entry after everything that went into it."""
    return hashlib.sha256(os.fsencode("\0".join(inputs))).hexdigest()[:12]


def source_files(top: Path) -> Iterator[Path]:
    """Yields the files at or under `top`, without those of git and of tools' own caches."""
    if top.is_file():
        yield top
    for parent, directories, files in os.walk(top):
        if "CACHEDIR.TAG" in files:
            directories.clear()
            continue
        directories[:] = sorted(set(directories) - {".git", "__pycache__"})
        yield from (Path(parent, name) for name in sorted(files))


def fingerprint(tops: Iterable[Path]) -> str:
    """Returns a key that changes when a file at or under `tops` is touched, added or removed."""
    facts = []
    for top in tops:
        for file in source_files(top):
            with contextlib.suppress(FileNotFoundError):
                status = file.stat()
                facts.append(f"{file} {status.st_mtime_ns} {status.st_size}")
    return key(*facts)


@contextlib.contextmanager
def locked(path: Path, *, quietly: bool = False) -> Iterator[None]:
    """Creates the directory `path`, and keeps other runs out of it."""
    path.mkdir(parents=True, exist_ok=True)
    with (path / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not quietly:
                say(f"waiting for another step or run to finish with {path}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            # Closing is not enough if another thread has forked meanwhile.
            fcntl.flock(lock, fcntl.LOCK_UN)


def _remove(top: Path) -> None:
    """What was unpacked may have directories that forbid it."""
    with contextlib.suppress(OSError):
        top.chmod(0o700)
    for parent, directories, _ in os.walk(top):
        for directory in (Path(parent, name) for name in directories):
            if not directory.is_symlink():
                with contextlib.suppress(OSError):
                    directory.chmod(0o700)
    shutil.rmtree(top, ignore_errors=True)


@contextlib.contextmanager
def whole_or_nothing(path: Path) -> Iterator[Path]:
    """Yields `path` as an empty directory, and removes it again unless the block succeeds."""
    _remove(path)
    try:
        path.mkdir()
        yield path
    except BaseException:
        _remove(path)
        raise


def _holds(stamp: Path, version: str) -> bool:
    try:
        return stamp.read_text() == version
    except FileNotFoundError:
        return False


def refresh(path: Path, fill: Callable[[Path], None], version: str = "") -> Path:
    """Returns the directory `path`, calling `fill` on it unless that last succeeded for `version`.

    After an interruption `fill` sees what it left, and may resume from there.
    """
    done = path / ".done"
    if not _holds(done, version):
        with locked(path):
            if not _holds(done, version):
                done.unlink(missing_ok=True)
                fill(path)
                done.write_text(version)
    return path


def entry(name: str, fill: Callable[[Path], None], version: str = "") -> Path:
    """Returns the cache's directory `name`, refreshed."""
    return refresh((directory() / name).resolve(), fill, version)
