# SPDX-License-Identifier: GPL-2.0
"""A kernel that the user configured and built."""

import dataclasses
from pathlib import Path

from rdma_vm.errors import SetupError
from rdma_vm.options import Options

from . import cache, checkout, root
from .kernel import Kernel

# The guest needs these before it can reach a module.
_BUILT_IN = (
    *("X86_64", "MODULES", "BLK_DEV_INITRD", "BINFMT_ELF", "BINFMT_SCRIPT", "ACPI", "PCI_MSI"),
    *("SERIAL_8250_CONSOLE", "VIRTIO_PCI", "VIRTIO_CONSOLE", "UNIX98_PTYS", "PRINTK", "IPV6"),
    *("TMPFS", "DEVTMPFS", "PROC_FS", "SYSFS", "DEBUG_FS"),
)
_LOADABLE = (
    *("NET_9P_VIRTIO", "9P_FS", "OVERLAY_FS", "CONFIGFS_FS"),
    *("VMXNET3", "INFINIBAND_USER_ACCESS", "INFINIBAND_ADDR_TRANS"),
)


def is_configured(path: Path) -> bool:
    """Tells a build directory from a clean source tree or a tarball."""
    return (path / ".config").is_file()


def adopt(build: Path, options: Options) -> Kernel:
    """Returns the kernel in `build`, if a guest can boot it and do what `options` ask."""
    source = (build / "source").resolve() if (build / "source").is_dir() else build
    kernel = Kernel(f"own-{cache.key(str(build))}", root.guest(), source, build, by_user=True)
    asked = {"INTEL_IOMMU": options.iommu, "SMP": (options.cpus or 1) > 1}
    built_in = [*_BUILT_IN, *(name for name in asked if asked[name])]
    missing = [f"CONFIG_{name}=y" for name in built_in if not kernel.has(name, "y")]
    asked = {"VIRTIO_BLK": bool(options.disk), "VIRTIO_FS": bool(options.share)}
    loadable = [*_LOADABLE, *(name for name in asked if asked[name])]
    missing += [f"CONFIG_{name}" for name in loadable if not kernel.has(name)]
    if missing:
        raise SetupError(
            f"the kernel in {build} lacks {', '.join(missing)}. Enable them, or merge "
            f"{checkout.CONFIG / 'guest.config'} into its configuration, and build it again."
        )
    for file in (kernel.image, build / "modules.order"):
        if not file.is_file():
            raise SetupError(f"{file} is missing. Build the kernel and its modules first.")
    # Reports of a kernel that clang built are decoded with LLVM's tools.
    return dataclasses.replace(kernel, root=root.llvm()) if kernel.make_args else kernel
