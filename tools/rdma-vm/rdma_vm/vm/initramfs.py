# SPDX-License-Identifier: GPL-2.0
"""The initramfs, which tells one guest what to be and what to run."""

import os
import shlex
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rdma_vm.options import Options

_GUEST = Path(__file__).resolve().parents[1] / "guest"


@dataclass(frozen=True)
class Job:
    """A command for a guest."""

    argv: list[str]
    env: list[str]
    cwd: Path


def _record(inode: int, name: str, mode: int, data: bytes = b"") -> bytes:
    """Returns one member of a cpio archive in the "newc" format."""
    fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
    header = f"070701{''.join(f'{field:08x}' for field in fields)}{name}\0".encode()
    return b"".join(part + bytes(-len(part) % 4) for part in (header, data))


def _strings(strings: Iterable[str | Path]) -> bytes:
    return b"".join(os.fsencode(string) + b"\0" for string in strings)


def _script(settings: Mapping[str, str], options: Options) -> bytes:
    lines = [f"{name}={shlex.quote(value)}" for name, value in settings.items()]
    lines += [shlex.join(["share", str(i), str(path)]) for i, path in enumerate(options.served)]
    lines += [
        shlex.join(["also_at", str(share.path), str(alias)])
        for share in options.shares
        for alias in share.aliases
    ]
    return os.fsencode("\n".join(lines) + "\n")


def build(
    root: Path, modules: Path, settings: Mapping[str, str], options: Options, job: Job
) -> bytes:
    """Returns the archive. `settings` are the variables that guest/init reads."""
    files = {
        "init": (_GUEST / "init").read_bytes(),
        "busybox": (root / "usr/bin/busybox").read_bytes(),
        "modules.tar": modules.read_bytes(),
        "job/rdma-fault": (_GUEST / "rdma-fault").read_bytes(),
        "job/settings": _script(settings, options),
        "job/argv": _strings(job.argv),
        "job/env": _strings(job.env),
        "job/cwd": _strings([job.cwd]),
        **{f"job/guest/{file.name}": file.read_bytes() for file in _GUEST.glob("*.py")},
    }
    members = [(name, stat.S_IFDIR | 0o755, b"") for name in ("job", "job/guest")]
    members += [(name, stat.S_IFREG | 0o755, data) for name, data in files.items()]
    members += [("TRAILER!!!", 0, b"")]
    return b"".join(_record(inode, *member) for inode, member in enumerate(members, 1))
