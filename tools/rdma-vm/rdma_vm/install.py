# SPDX-License-Identifier: GPL-2.0
"""`make install`: a copy of rdma-vm and rdma-emu that needs no checkout."""

import os
import shutil
import stat
from pathlib import Path

from . import cache, checkout, docs, modules, root
from .entry import say
from .errors import SetupError

# What stands in for the checkout, under the prefix.
HOME = "lib/rust-rdma"

_MANUAL = "share/doc/rust-rdma"
_PAGES = "share/man/man1"
_PROGRAMS = ("rdma-emu", "rdma-vm")
_SOURCES = (
    *modules.SOURCES,
    *("COPYING", "samples", "scripts/check-kdir", "scripts/rdma-vm"),
    *("tools/rdma-vm/config", "tools/rdma-vm/launch", "tools/rdma-vm/rdma_vm"),
)


def _copy(file: Path, to: Path) -> None:
    """The copy has a new time, from which Kbuild sees that an upgrade changed it."""
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, to)
    to.chmod(0o755 if file.stat().st_mode & stat.S_IXUSR else 0o644)


def _remove(prefix: Path) -> None:
    home = prefix / HOME
    if home.exists() and not (home / checkout.EMULATOR_LINK).is_symlink():
        raise SetupError(f"{home} is not an installation of rdma-vm. Move it away.")
    for name in _PROGRAMS:
        (prefix / "bin" / name).unlink(missing_ok=True)
        (prefix / _PAGES / f"{name}.1").unlink(missing_ok=True)
    for directory in (prefix / _MANUAL, home):
        if directory.exists():
            shutil.rmtree(directory)


def into(prefix: Path) -> None:
    """Installs in `prefix`, in place of any earlier copy. The result can be moved as a whole."""
    tree = root.ensure()
    emulator, pages = checkout.emulator(tree), docs.man_pages(tree)
    os.umask(0o022)
    _remove(prefix)
    (prefix / HOME).mkdir(parents=True)
    (prefix / HOME / checkout.EMULATOR_LINK).symlink_to("../../bin/rdma-emu")
    for name in _SOURCES:
        for file in cache.source_files(checkout.TOP / name):
            _copy(file, prefix / HOME / file.relative_to(checkout.TOP))
    for file in (*docs.SOURCE.glob("*.rst"), *docs.SOURCE.glob("*.svg")):
        _copy(file, prefix / _MANUAL / file.name)
    for name in _PROGRAMS:
        _copy(pages / f"{name}.1", prefix / _PAGES / f"{name}.1")
    _copy(emulator, prefix / "bin/rdma-emu")
    (prefix / "bin/rdma-vm").symlink_to(f"../{HOME}/scripts/rdma-vm")


def main(argv: list[str]) -> int:
    """Installs in the environment's PREFIX under its DESTDIR, or with --undo removes from there."""
    if not os.environ.get("PREFIX"):
        raise SetupError("PREFIX is empty. Name a directory, as in: make install PREFIX=~/.local")
    prefix = Path(os.path.expanduser(os.environ["PREFIX"])).absolute()
    if staging := os.environ.get("DESTDIR"):
        prefix = Path(os.path.expanduser(staging), *prefix.parts[1:])
    if argv == ["--undo"]:
        _remove(prefix)
        return 0
    nearest = next(path for path in (prefix / "bin", prefix, *prefix.parents) if path.exists())
    if not os.access(nearest, os.W_OK):
        raise SetupError(f"cannot write to {nearest}. Try: make install PREFIX=~/.local")
    into(prefix)
    say(f"installed rdma-vm and rdma-emu in {prefix / 'bin'}")
    return 0
