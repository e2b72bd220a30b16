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


# Where scripts/graft puts the abstractions, and what builds them and the drivers there.
GRAFT = "drivers/infiniband/rust"
_GRAFTED_OPTIONS = (
    "CONFIG_RUST_RDMA=m",
    "CONFIG_INFINIBAND_EFA_RUST=m",
    "CONFIG_INFINIBAND_VMWARE_PVRDMA_RUST=m",
    "CONFIG_RUST_RDMA_KUNIT_TEST=y",
)


@dataclass(frozen=True)
class Kernel:
    """A built kernel. `name` sets apart what is built for it."""

    name: str
    source: Path
    build: Path
    # The user built it, so modules for it need the host's compilers and not the root's.
    by_user: bool = False

    def has(self, option: str, values: str = "ym") -> bool:
        """Tells whether CONFIG_`option` has one of `values`."""
        config = (self.build / ".config").read_text(errors="replace")
        return any(f"\nCONFIG_{option}={value}\n" in config for value in values)

    @property
    def make_args(self) -> tuple[str, ...]:
        """What has Kbuild use the kernel's kind of compiler."""
        if not self.has("CC_IS_CLANG"):
            return ()
        return ("LLVM=1",) if self.has("LD_IS_LLD") else ("CC=clang",)

    @property
    def image(self) -> Path:
        """What QEMU boots. It starts an uncompressed kernel sooner, if that has an entry for it."""
        return self.build / ("vmlinux" if self.has("PVH") else "arch/x86/boot/bzImage")

    @property
    def release(self) -> str:
        """What `uname -r` prints in the guest."""
        return (self.build / "include/config/kernel.release").read_text().strip()

    @property
    def mounts(self) -> dict[str, Path]:
        """The places in the sandbox where Kbuild expects this kernel."""
        return {sandbox.KERNEL_SOURCE: self.source, sandbox.KERNEL_BUILD: self.build}


def _options(flavour: Flavour, tree: Path) -> list[str]:
    lines = [
        line for name in flavour.fragments for line in (cache.CONFIG / name).read_text().split("\n")
    ]
    lines += _GRAFTED_OPTIONS if (tree / GRAFT / "Kconfig").exists() else ()
    return [line for line in lines if line.startswith(("CONFIG_", "# CONFIG_"))]


def _check_configuration(kernel: Kernel, wanted: list[str]) -> None:
    got = (kernel.build / ".config").read_text().splitlines()
    if lost := [line for line in wanted if line.startswith("CONFIG_") and line not in got]:
        raise SetupError(
            f"the kernel's configuration dropped {', '.join(lost)}. Mend the fragments in "
            f"{cache.CONFIG}: an option may have another name, or lack one that it depends on."
        )


def _build(root: Path, kernel: Kernel, flavour: Flavour) -> None:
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
        wanted = _options(flavour, kernel.source)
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


def ensure(root: Path, name: str, own_source: Path | None = None) -> Kernel:
    """Returns the kernel `name`, building it if need be."""
    flavour = FLAVOURS[name]
    linux = source.ensure(root, own_source)
    settings = (*flavour.make_args, *flavour.image_args, *_options(flavour, linux.tree))
    key = cache.key(linux.identity, _compiler_versions(root, flavour), *settings)
    build = cache.entry(
        f"kernel-{name}-{key}",
        lambda path: _build(root, Kernel(name, linux.tree, path), flavour),
        linux.revision,
    )
    return Kernel(f"{name}-{key}" if own_source else name, linux.tree, build)
