# SPDX-License-Identifier: GPL-2.0
"""The kernels that we configure and build."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rdma_vm import kconfig
from rdma_vm.errors import SetupError
from rdma_vm.kconfig import Settings

from . import cache, checkout, root, sandbox, source
from .kernel import GRAFT, Kernel
from .step import Step, need_space


@dataclass(frozen=True)
class Flavour:
    """How to configure and compile one kernel."""

    minutes: int
    fragments: tuple[str, ...]
    tools: Callable[[], Path]
    make_args: tuple[str, ...] = ()


FLAVOURS = {
    "release": Flavour(15, ("guest.config", "release.config"), root.kernel_build),
    # KASAN with Rust needs LLVM. Line tables are all that reports need, and compile faster.
    "debug": Flavour(25, ("guest.config", "debug.config"), root.llvm, ("LLVM=1", "KCFLAGS=-g1")),
}

# What builds the abstractions and the drivers in a grafted tree.
_GRAFTED = {
    "CONFIG_RUST_RDMA": "m",
    "CONFIG_INFINIBAND_EFA_RUST": "m",
    "CONFIG_INFINIBAND_VMWARE_PVRDMA_RUST": "m",
    "CONFIG_RUST_RDMA_KUNIT_TEST": "y",
}


def _own_settings(flavour: Flavour, tree: Path) -> Settings:
    settings: Settings = {}
    for name in flavour.fragments:
        settings |= kconfig.read(checkout.CONFIG / name)
    return settings | (_GRAFTED if (tree / GRAFT / "Kconfig").exists() else {})


def _check_configuration(kernel: Kernel, wanted: Settings, added: Settings) -> None:
    """What we switch off only saves time, so Kconfig may overrule that."""
    got = kconfig.read(kernel.build / ".config")
    binding = {name: value for name, value in wanted.items() if value != "n"} | added
    lost = [f"{name}={value}" for name, value in binding.items() if got.get(name, "n") != value]
    if lost:
        where = (
            "the fragment of --kernel-config" if added else f"the fragments in {checkout.CONFIG}"
        )
        raise SetupError(
            f"the kernel's configuration dropped {', '.join(lost)}. Mend {where}: an option may "
            "have another name, lack one that it depends on, or be selected by another."
        )


def _build(kernel: Kernel, name: str, wanted: Settings, added: Settings) -> None:
    flavour = FLAVOURS[name]
    title = f"building the {name} kernel (about {flavour.minutes} minutes on 2 cores)"
    step = Step(title, kernel.build / "log")

    def run(*argv: str) -> None:
        step.run(
            sandbox.command(
                kernel.root,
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
        (kernel.build / "wanted.config").write_text("\n".join(kconfig.lines(wanted)) + "\n")
        run(*make, "tinyconfig")
        merge = f"{sandbox.KERNEL_SOURCE}/scripts/kconfig/merge_config.sh"
        run(merge, "-m", ".config", "wanted.config")
        run(*make, "olddefconfig")
        _check_configuration(kernel, wanted, added)
        configured.touch()
    run(*make, "vmlinux", "modules")


def ensure(name: str, own_source: Path | None = None, added: Settings | None = None) -> Kernel:
    """Returns the kernel `name` with the settings `added`, building it if need be."""
    flavour, added = FLAVOURS[name], added or {}
    linux, tools = source.ensure(own_source), flavour.tools()
    wanted = _own_settings(flavour, linux.tree) | added
    settings = (*flavour.make_args, *sorted(kconfig.lines(wanted)))
    key = cache.key(linux.identity, tools.parent.name, *settings)
    build = cache.entry(
        f"kernel-{name}-{key}",
        lambda path: _build(Kernel(name, tools, linux.tree, path), name, wanted, added),
        linux.revision,
    )
    return Kernel(f"{name}-{key}" if own_source or added else name, tools, linux.tree, build)
