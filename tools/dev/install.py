# SPDX-License-Identifier: GPL-2.0
"""`make install`: a copy of rdma-vm and rdma-emu that needs no checkout."""

import os
import pwd
import shutil
import stat
import subprocess
from pathlib import Path

from rdma_vm.errors import SetupError
from rdma_vm.messages import say
from rdma_vm.provision import cache, checkout, modules, programs, provider

from . import docs

# What stands in for the checkout, under the prefix.
HOME = "lib/rust-rdma"

_MANUAL = "share/doc/rust-rdma"
_PAGES = "share/man"
_PROGRAMS = ("rdma-emu", "rdma-vm")
_SOURCES = (
    *modules.SOURCES,
    *("COPYING", "samples", "scripts/rdma-vm"),
    *("scripts/check-kdir", "scripts/kdir.sh", "scripts/prepare-kdir"),
    *("tools/rdma-vm/config", "tools/rdma-vm/launch", "tools/rdma-vm/rdma_vm"),
    "tools/rdma-vm/unpack-debian-kernel",
)


def _copy(file: Path, to: Path) -> None:
    """The copy has a new time, from which Kbuild sees that an upgrade changed it."""
    to.parent.mkdir(parents=True, exist_ok=True)
    to.unlink(missing_ok=True)
    shutil.copyfile(file, to)
    to.chmod(0o755 if file.stat().st_mode & stat.S_IXUSR else 0o644)


def _copy_provider(to: Path) -> None:
    bookkeeping = shutil.ignore_patterns(".*", "log")
    shutil.copytree(provider.BUILT, to, symlinks=True, ignore=bookkeeping)
    for path in (to, *to.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)


def _is_installed(prefix: Path) -> bool:
    home = prefix / HOME
    if (home / checkout.EMULATOR_LINK).is_symlink():
        return True
    if home.exists() and any(home.iterdir()):
        raise SetupError(f"{home} is not an installation of rdma-vm. Move it away.")
    return False


def _remove(prefix: Path) -> None:
    """The link that marks an installation goes last, so that this can be interrupted."""
    home, link = prefix / HOME, prefix / HOME / checkout.EMULATOR_LINK
    paths = [prefix / _MANUAL, *(path for path in home.iterdir() if path != link)]
    for name in _PROGRAMS:
        paths += [prefix / "bin" / name, prefix / _PAGES / f"man1/{name}.1"]
    paths += (prefix / _PAGES).glob("man[37]/pvrdmadv*")
    for path in (*paths, link, home):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _build() -> None:
    """Under sudo the checkout's owner builds, who has the cache and must be able to clean up."""
    owner = (checkout.BUILD if checkout.BUILD.exists() else checkout.TOP).stat().st_uid
    user = next((user for user in pwd.getpwall() if user.pw_uid == owner), None)
    if os.geteuid() != 0 or owner == 0 or not user:
        programs.ensure()
        provider.ensure()
        docs.man_pages()
        return
    built = subprocess.run(
        [checkout.TOP / "tools/rdma-vm/launch", "dev.install", "--build"],
        env={**os.environ, "HOME": user.pw_dir, "LOGNAME": user.pw_name},
        user=owner,
        group=user.pw_gid,
        extra_groups=os.getgrouplist(user.pw_name, user.pw_gid),
        check=False,
    )
    if built.returncode:
        raise SetupError(f"the build failed. It ran as {user.pw_name}, who owns the checkout.")


def into(prefix: Path, built: Path | None = None) -> None:
    """Installs in `prefix`, in place of any earlier copy. The result can be moved as a whole.

    A packager has built the man pages and the provider, and the programs in the directory `built`.
    """
    upgrading = _is_installed(prefix)
    if not built:
        _build()
    os.umask(0o022)
    if upgrading:
        _remove(prefix)
    (prefix / HOME).mkdir(parents=True, exist_ok=True)
    (prefix / HOME / checkout.EMULATOR_LINK).symlink_to("../../bin/rdma-emu")
    for name in _SOURCES:
        for file in cache.source_files(checkout.TOP / name):
            _copy(file, prefix / HOME / file.relative_to(checkout.TOP))
    for file in (*docs.SOURCE.rglob("*.rst"), *docs.SOURCE.glob("*.svg")):
        _copy(file, prefix / _MANUAL / file.relative_to(docs.SOURCE))
    for file in docs.MAN_PAGES.glob("*.[137]"):
        _copy(file, prefix / _PAGES / f"man{file.suffix[1:]}" / file.name)
    _copy_provider(prefix / HOME / provider.INSTALLED)
    for name in programs.NAMES:
        place = "bin" if name == programs.EMULATOR else HOME
        _copy((built or programs.BUILT) / name, prefix / place / name)
    (prefix / "bin/rdma-vm").unlink(missing_ok=True)
    (prefix / "bin/rdma-vm").symlink_to(f"../{HOME}/scripts/rdma-vm")


def main(argv: list[str]) -> int:
    """Installs in the environment's PREFIX under its DESTDIR, or with --undo removes from there."""
    if argv == ["--build"]:
        _build()
        return 0
    if not os.environ.get("PREFIX"):
        raise SetupError("PREFIX is empty. Name a directory, as in: make install PREFIX=~/.local")
    prefix = Path(os.path.expanduser(os.environ["PREFIX"])).absolute()
    if staging := os.environ.get("DESTDIR"):
        prefix = Path(os.path.expanduser(staging), *prefix.parts[1:])
    if argv == ["--undo"]:
        if _is_installed(prefix):
            _remove(prefix)
        else:
            say(f"rdma-vm is not installed in {prefix}")
        return 0
    nearest = next(path for path in (prefix / "bin", prefix, *prefix.parents) if path.exists())
    if not os.access(nearest, os.W_OK):
        raise SetupError(f"cannot write to {nearest}. Use sudo, or: make install PREFIX=~/.local")
    into(prefix, Path(argv[1]) if argv[:1] == ["--programs"] else None)
    say(f"installed rdma-vm and rdma-emu in {prefix / 'bin'}")
    return 0
