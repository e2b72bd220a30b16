# SPDX-License-Identifier: GPL-2.0
"""The kernel's source: Debian's package, or the user's own tarball or tree."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from rdma_vm.errors import SetupError

from . import cache, root, sandbox
from .step import Step, need_space

SERIES = "7.3"
PACKAGE = f"linux-source-{SERIES}"
TARBALL = f"usr/src/{PACKAGE}.tar.xz"

_OWN_SOURCE = f"Set RDMA_VM_LINUX or --linux to a Linux {SERIES} tarball or source tree."


@dataclass(frozen=True)
class Source:
    """An unpacked kernel tree."""

    tree: Path
    identity: str
    # Changes when the user edits their own tree, which is then built again in place.
    revision: str = ""


def debian_root() -> Path:
    """Returns a root with the compilers and Debian's TARBALL."""
    remedy = f"The mirror has no usable {PACKAGE}. {_OWN_SOURCE}"
    return root.layer(root.build(), [PACKAGE], f"the source of Linux {SERIES}", remedy)


def _unpack(tarball: Path, title: str) -> Source:
    def fill(path: Path) -> None:
        shutil.rmtree(path / "tree", ignore_errors=True)
        need_space(path, 2)
        (path / "tree").mkdir()
        untar = ["tar", "-xf", "/archive", "--no-same-owner", "--strip-components=1"]
        read, write = {"/archive": tarball}, {sandbox.OUTPUT: path / "tree"}
        Step(f"unpacking {title}", path / "log").run(
            sandbox.command(root.build(), untar, read=read, write=write, cwd=sandbox.OUTPUT),
            remedies={"": _OWN_SOURCE},
        )

    identity = cache.fingerprint([tarball])
    return Source(cache.entry(f"linux-{identity}", fill) / "tree", identity)


def series_of(tree: Path) -> str | None:
    """Returns the version of Linux in `tree`, such as "7.3", if it holds one."""
    makefile = tree / "Makefile"
    text = makefile.read_text(errors="replace") if makefile.is_file() else ""
    found = re.search(r"^VERSION = (\d+)\nPATCHLEVEL = (\d+)$", text, re.MULTILINE)
    return f"{found[1]}.{found[2]}" if found else None


def _check_series(tree: Path, named: Path) -> None:
    if not (series := series_of(tree)):
        raise SetupError(f"{named} does not hold the source of Linux. {_OWN_SOURCE}")
    if series != SERIES:
        raise SetupError(f"{named} holds Linux {series}. {_OWN_SOURCE}")


def chosen(own: Path | None = None) -> Path | None:
    """Returns what the user named in place of Debian's source, if anything."""
    name = own or os.environ.get("RDMA_VM_LINUX")
    return Path(name).resolve() if name else None


def ensure(own: Path | None = None) -> Source:
    """Returns the source to build guest kernels from, fetching it if need be."""
    if not (path := chosen(own)):
        return _unpack(debian_root() / TARBALL, f"Linux {SERIES}")
    if path.is_file():
        source = _unpack(path, str(path))
        _check_series(source.tree, path)
        return source
    _check_series(path, path)
    return Source(path, str(path), cache.fingerprint([path]))
