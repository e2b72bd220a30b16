# SPDX-License-Identifier: GPL-2.0
"""Failures that the user can act on."""

from pathlib import Path


class SetupError(Exception):
    """A step cannot go on. The message names the cause and the remedy."""


class OutputError(SetupError):
    """Our standard output or error takes no more, though it has a reader."""


def disk_full(path: Path | str) -> SetupError:
    """Returns the error for a file system that has no room left."""
    return SetupError(
        f"the disk that holds {path} is full. Free some space and try again; "
        "RDMA_VM_CACHE moves the cache, which needs 8 GiB, to another disk."
    )
