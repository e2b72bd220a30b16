# SPDX-License-Identifier: GPL-2.0
"""A guest kernel, whoever built it."""

import functools
from dataclasses import dataclass
from pathlib import Path

from . import sandbox

# Where scripts/graft puts the abstractions.
GRAFT = "drivers/infiniband/rust"


@dataclass(frozen=True)
class Kernel:
    """A built kernel. `name` sets apart what is built for it, with the tools in `root`."""

    name: str
    root: Path
    source: Path
    build: Path
    # The user built it, so modules for it need the host's compilers and not the root's.
    by_user: bool = False

    @functools.cached_property
    def _config(self) -> str:
        return (self.build / ".config").read_text(errors="replace")

    def has(self, option: str, values: str = "ym") -> bool:
        """Tells whether CONFIG_`option` has one of `values`."""
        return any(f"\nCONFIG_{option}={value}\n" in self._config for value in values)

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
