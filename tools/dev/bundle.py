# SPDX-License-Identifier: GPL-2.0
"""`make bundle`: an installation that has its root, kernel and modules with it."""

import argparse
import os
import shutil
from pathlib import Path

from rdma_vm import VERSION
from rdma_vm.arguments import package_name
from rdma_vm.errors import SetupError
from rdma_vm.provision import cache, checkout, kbuild, kernels, modules, root, sandbox
from rdma_vm.provision.parts import PREBUILT
from rdma_vm.provision.step import Step, need_space

from . import install

_NAME = f"rdma-vm-{VERSION}-x86_64"
_KERNEL_FILES = (".config", "include/config/kernel.release", "vmlinux")
# The first are the building host's own, and a mirror's address can hold a password.
_LEFT_OUT = (
    *("etc/apt/*", "etc/hostname", "etc/resolv.conf", "etc/ssh/ssh_host_*", "var/log/*"),
    *("var/cache/apt/*", "var/lib/apt/lists/*", "usr/share/locale/*", "usr/share/man/*"),
)


def _copy_build(build: Path, names: tuple[str, ...], to: Path) -> None:
    for file in (*(build / name for name in (*names, "modules.order")), *kbuild.built(build)):
        copy = to / file.relative_to(build)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)


def _stage(top: Path) -> None:
    linux = kernels.ensure("release")
    archive = modules.ensure(linux).archive
    shutil.rmtree(top, ignore_errors=True)
    install.into(top)
    prebuilt = top / install.HOME / PREBUILT
    (prebuilt / "root").mkdir(parents=True)
    _copy_build(linux.build, _KERNEL_FILES, prebuilt / "kernel")
    _copy_build(archive.parent, (archive.name,), prebuilt / "modules")


def main(_argv: list[str]) -> int:
    """Builds the archive with the environment's PACKAGES, and prints its path."""
    try:
        extra = [package_name(name) for name in os.environ.get("PACKAGES", "").split()]
    except argparse.ArgumentTypeError as error:
        raise SetupError(str(error)) from error
    tools, guest = root.build(), root.guest(extra)
    archive = checkout.BUILD / f"{_NAME}.tar.xz"
    with cache.locked(work := checkout.BUILD / "bundle"):
        need_space(work, 1)
        _stage(work / _NAME)
        inside = f"{_NAME}/{install.HOME}/{PREBUILT}/root"
        tar = ["tar", "--use-compress-program=xz -T0 -2", "--owner=0", "--group=0", "--sort=name"]
        tar += [f"--exclude={inside}/{pattern}" for pattern in _LEFT_OUT]
        tar += ["-cf", f"{sandbox.OUTPUT}/new.tar.xz", _NAME]
        read = {f"/stage/{_NAME}": work / _NAME, f"/stage/{inside}": guest}
        Step("compressing the bundle", work / "log").run(
            sandbox.command(tools, tar, read=read, write={sandbox.OUTPUT: work}, cwd="/stage")
        )
        (work / "new.tar.xz").replace(archive)
    print(archive)
    return 0
