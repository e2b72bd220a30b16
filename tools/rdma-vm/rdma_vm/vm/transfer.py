# SPDX-License-Identifier: GPL-2.0
"""The host's side of copying files to and from a guest, as tar archives."""

import contextlib
import os
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from rdma_vm.errors import GuestError


def pack(source: Path, name: str, archive: IO[bytes]) -> None:
    """Writes `source` to `archive`, under `name`."""
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(source.resolve(), name)


def _create(top: Path, names: Sequence[str], content: IO[bytes] | None, mode: int) -> None:
    """Makes a file, or else a directory. It follows no link below `top`, which a share may have."""
    with contextlib.ExitStack() as stack:
        parent = os.open(top, os.O_DIRECTORY)
        stack.callback(os.close, parent)
        for name in names[:-1] if content else names:
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, dir_fd=parent)
            parent = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            stack.callback(os.close, parent)
        if content:
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(names[-1], flags, dir_fd=parent), "wb") as file:
                os.fchmod(file.fileno(), mode & 0o755 | 0o600)
                shutil.copyfileobj(content, file)


def unpack(archive: IO[bytes], target: Path) -> None:
    """Makes `target` a copy of the one file or directory in `archive`.

    The guest chose the content, so it gets only plain files and directories, and only there.
    """
    target = Path(os.path.abspath(target))
    try:
        with tarfile.open(fileobj=archive, mode="r:") as tar:
            for member in tar:
                name = PurePosixPath(member.name)
                if name.is_absolute() or ".." in name.parts or member.issym():
                    raise GuestError(f"the guest's archive has the member {member.name!r}")
                if (content := tar.extractfile(member)) or member.isdir():
                    _create(target.parent, [target.name, *name.parts[1:]], content, member.mode)
    except (tarfile.TarError, KeyError) as error:
        raise GuestError(f"the guest's archive is damaged: {error}") from error
