# SPDX-License-Identifier: GPL-2.0
"""Failures that the user can act on."""

from pathlib import Path


class SetupError(Exception):
    """A step cannot go on. The message names the cause and the remedy."""


class OutputError(SetupError):
    """Our standard output or error takes no more, though it has a reader."""


class GuestError(Exception):
    """A guest failed, or its kernel reported a problem. Each of `args` describes one problem."""

    def __str__(self) -> str:
        return "\n".join(self.args)


class HangError(GuestError):
    """A guest took too long to boot or to power off, and nothing else was amiss."""


class MisuseError(GuestError):
    """The sanitizer found misuse of the verbs, and nothing else was amiss."""


def disk_full(path: Path | str) -> SetupError:
    """Returns the error for a file system that has no room left."""
    return SetupError(
        f"the disk that holds {path} is full. Free some space and try again; "
        "RDMA_VM_CACHE moves the cache, which needs 8 GiB, to another disk."
    )
