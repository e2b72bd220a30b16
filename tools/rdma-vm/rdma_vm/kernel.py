# SPDX-License-Identifier: GPL-2.0
"""The guest kernels."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import cache, sandbox
from .errors import SetupError

SERIES = "7.3"


@dataclass(frozen=True)
class Flavour:
    """How to configure and compile one kernel."""

    fragments: tuple[str, ...]
    compiler: str
    make_args: tuple[str, ...] = ()
    image_args: tuple[str, ...] = ()


FLAVOURS = {
    "release": Flavour(("guest.config",), "gcc"),
    # KASAN with Rust needs LLVM. Line tables are all that reports need, and compile faster.
    "debug": Flavour(("guest.config", "debug.config"), "clang", ("LLVM=1",), ("KCFLAGS=-g1",)),
}


@dataclass(frozen=True)
class Kernel:
    """A built kernel."""

    flavour: Flavour
    source: Path
    build: Path


def _fetch(root: Path, path: Path) -> None:
    script = f"""
        mkdir -p /tmp/lists/partial
        apt="apt-get -o Dir::State::lists=/tmp/lists -o Dir::Cache=/tmp -o APT::Sandbox::User=root"
        $apt update
        $apt download linux-source-{SERIES}
        mkdir tree
        dpkg --fsys-tarfile linux-source-*.deb | tar -xO ./usr/src/linux-source-{SERIES}.tar.xz |
            xz -T0 -d | tar -x --no-same-owner -C tree --strip-components=1
    """
    shutil.rmtree(path / "tree", ignore_errors=True)
    argv = ["bash", "-eo", "pipefail", "-c", script]
    subprocess.run(
        sandbox.command(root, argv, write={"/out": path}, cwd="/out", network=True), check=True
    )


def _options(flavour: Flavour) -> list[str]:
    lines = [
        line for name in flavour.fragments for line in (cache.CONFIG / name).read_text().split("\n")
    ]
    return [line for line in lines if line.startswith(("CONFIG_", "# CONFIG_"))]


def _build(root: Path, kernel: Kernel) -> None:
    def run(*argv: str) -> None:
        subprocess.run(
            sandbox.command(
                root,
                argv,
                read={sandbox.KERNEL_SOURCE: kernel.source},
                write={sandbox.KERNEL_BUILD: kernel.build},
                cwd=sandbox.KERNEL_BUILD,
            ),
            check=True,
        )

    make = ["make", "-C", sandbox.KERNEL_SOURCE, f"O={sandbox.KERNEL_BUILD}"]
    make += kernel.flavour.make_args
    wanted = _options(kernel.flavour)
    (kernel.build / "wanted.config").write_text("\n".join(wanted) + "\n")
    run(*make, "tinyconfig")
    run(f"{sandbox.KERNEL_SOURCE}/scripts/kconfig/merge_config.sh", "-m", ".config", "wanted.config")
    run(*make, "olddefconfig")
    got = (kernel.build / ".config").read_text().splitlines()
    if lost := [line for line in wanted if line.startswith("CONFIG_") and line not in got]:
        raise SetupError(f"the kernel's configuration dropped {', '.join(lost)}")
    run(*make, *kernel.flavour.image_args, f"-j{len(os.sched_getaffinity(0))}", "bzImage", "modules")


def ensure(root: Path, name: str) -> Kernel:
    """Returns the kernel `name`, building it if need be."""
    flavour = FLAVOURS[name]
    fetched = cache.entry(f"linux-{SERIES}", lambda path: _fetch(root, path))
    versions = subprocess.run(
        sandbox.command(root, ["sh", "-c", f"{flavour.compiler} --version; rustc -V; bindgen -V"]),
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    package = next(fetched.glob("*.deb")).name
    key = cache.key(package, versions, *flavour.make_args, *flavour.image_args, *_options(flavour))
    source = fetched / "tree"
    build = cache.entry(
        f"kernel-{name}-{key}", lambda path: _build(root, Kernel(flavour, source, path))
    )
    return Kernel(flavour, source, build)
