# SPDX-License-Identifier: GPL-2.0
"""The host's side of copying files to and from a guest, as tar archives."""

import shutil
import tarfile
from pathlib import Path, PurePosixPath
from typing import IO

from rdma_vm.errors import GuestError


def pack(source: Path, name: str, archive: IO[bytes]) -> None:
    """Writes `source` to `archive`, under `name`."""
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(source.resolve(), name)


def unpack(archive: IO[bytes], target: Path) -> None:
    """Makes `target` a copy of the one file or directory in `archive`.

    The guest chose the content, so it gets only plain files and directories, and only there.
    """
    try:
        with tarfile.open(fileobj=archive, mode="r:") as tar:
            for member in tar:
                name = PurePosixPath(member.name)
                if name.is_absolute() or ".." in name.parts or member.issym():
                    raise GuestError(f"the guest's archive has the member {member.name!r}")
                path = target.joinpath(*name.parts[1:])
                if member.isdir():
                    path.mkdir(exist_ok=True)
                elif content := tar.extractfile(member):
                    with path.open("wb") as file:
                        shutil.copyfileobj(content, file)
                    path.chmod(member.mode & 0o755 | 0o600)
    except (tarfile.TarError, KeyError) as error:
        raise GuestError(f"the guest's archive is damaged: {error}") from error
