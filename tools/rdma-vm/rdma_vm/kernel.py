# SPDX-License-Identifier: GPL-2.0
"""The guest kernels."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import cache, sandbox, source
from .errors import SetupError
from .step import Step, need_space


@dataclass(frozen=True)
class Flavour:
    """How to configure and compile one kernel."""

    name: str
    minutes: int
    fragments: tuple[str, ...]
    compiler: str
    make_args: tuple[str, ...] = ()
    image_args: tuple[str, ...] = ()


FLAVOURS = {
    "release": Flavour("release", 15, ("guest.config", "release.config"), "gcc"),
    # KASAN with Rust needs LLVM. Line tables are all that reports need, and compile faster.
    "debug": Flavour(
        "debug", 35, ("guest.config", "debug.config"), "clang", ("LLVM=1",), ("KCFLAGS=-g1",)
    ),
}


@dataclass(frozen=True)
class Kernel:
    """A built kernel."""

    flavour: Flavour
    source: Path
    build: Path

    @property
    def release(self) -> str:
        """What `uname -r` prints in the guest."""
        return (self.build / "include/config/kernel.release").read_text().strip()

    @property
    def mounts(self) -> dict[str, Path]:
        """The places in the sandbox where Kbuild expects this kernel."""
        return {sandbox.KERNEL_SOURCE: self.source, sandbox.KERNEL_BUILD: self.build}


def _options(flavour: Flavour) -> list[str]:
    lines = [
        line for name in flavour.fragments for line in (cache.CONFIG / name).read_text().split("\n")
    ]
    return [line for line in lines if line.startswith(("CONFIG_", "# CONFIG_"))]


def _check_configuration(kernel: Kernel, wanted: list[str]) -> None:
    got = (kernel.build / ".config").read_text().splitlines()
    if lost := [line for line in wanted if line.startswith("CONFIG_") and line not in got]:
        raise SetupError(
            f"the kernel's configuration dropped {', '.join(lost)}. Mend the fragments in "
            f"{cache.CONFIG}: an option may have another name, or lack one that it depends on."
        )


def _build(root: Path, kernel: Kernel) -> None:
    flavour = kernel.flavour
    title = f"building the {flavour.name} kernel (about {flavour.minutes} minutes on 2 cores)"
    step = Step(title, kernel.build / "log")

    def run(*argv: str) -> None:
        step.run(
            sandbox.command(
                root,
                argv,
                read={sandbox.KERNEL_SOURCE: kernel.source},
                write={sandbox.KERNEL_BUILD: kernel.build},
                cwd=sandbox.KERNEL_BUILD,
            )
        )

    make = ["make", "-C", sandbox.KERNEL_SOURCE, f"O={sandbox.KERNEL_BUILD}", sandbox.jobs()]
    make += flavour.make_args
    configured = kernel.build / ".configured"
    if not configured.exists():
        need_space(kernel.build, 1)
        wanted = _options(flavour)
        (kernel.build / "wanted.config").write_text("\n".join(wanted) + "\n")
        run(*make, "tinyconfig")
        merge = f"{sandbox.KERNEL_SOURCE}/scripts/kconfig/merge_config.sh"
        run(merge, "-m", ".config", "wanted.config")
        run(*make, "olddefconfig")
        _check_configuration(kernel, wanted)
        configured.touch()
    run(*make, *flavour.image_args, "vmlinux", "modules")


def _compiler_versions(root: Path, flavour: Flavour) -> str:
    def ask(path: Path) -> None:
        script = f"{flavour.compiler} --version; rustc -V; bindgen -V"
        asked = subprocess.run(
            sandbox.command(root, ["sh", "-c", script]), capture_output=True, text=True, check=False
        )
        if asked.returncode:
            raise SetupError(f"cannot run the compilers in {root}: {asked.stderr.strip()}")
        (path / "versions").write_text(asked.stdout)

    return (cache.refresh(root.parent / flavour.compiler, ask) / "versions").read_text()


def ensure(root: Path, name: str) -> Kernel:
    """Returns the kernel `name`, building it if need be."""
    flavour = FLAVOURS[name]
    linux = source.ensure(root)
    settings = (*flavour.make_args, *flavour.image_args, *_options(flavour))
    build = cache.entry(
        f"kernel-{name}-{cache.key(linux.identity, _compiler_versions(root, flavour), *settings)}",
        lambda path: _build(root, Kernel(flavour, linux.tree, path)),
        linux.revision,
    )
    return Kernel(flavour, linux.tree, build)
