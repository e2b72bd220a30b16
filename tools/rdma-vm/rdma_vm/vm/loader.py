# SPDX-License-Identifier: GPL-2.0
"""Runs a root's programs on the host with that root's libraries, which needs no namespace."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import workspace


@dataclass(frozen=True)
class Loader:
    """For children that inherit `fd`."""

    root: Path
    fd: int

    @property
    def libraries(self) -> str:
        """Their directory. The loader would split its real path at any colon in it."""
        return f"/proc/self/fd/{self.fd}"

    def command(self, program: str, *arguments: str) -> list[str]:
        """Returns the command line for a program in /usr/bin."""
        loader = [f"{self.libraries}/ld-linux-x86-64.so.2", "--library-path", self.libraries]
        return [*loader, str(self.root / "usr/bin" / program), *arguments]


@contextlib.contextmanager
def of(root: Path) -> Iterator[Loader]:
    """Yields the loader of `root`."""
    with workspace.opened(root / "usr/lib/x86_64-linux-gnu") as fd:
        yield Loader(root, fd)
