# SPDX-License-Identifier: GPL-2.0
"""Our libibverbs provider. An installation has it built."""

import re
from dataclasses import dataclass
from pathlib import Path

from . import archive, cache, checkout, root, sandbox
from .step import Step

CRATE = "providers/pvrdma"
BUILT = checkout.BUILD / "provider"
# Where an installation has a copy of that, under its top.
INSTALLED = "provider"
# What building it takes, beyond the compilers.
PACKAGES = ("libibverbs-dev", "patchelf")

_RECIPE = "tools/rdma-vm/build-provider"
_RDMA_CORE = "/rdma-core"
# Goes before a command that builds the crate, in a sandbox that has `mounts`.
ENVIRONMENT = ("env", f"RDMA_CORE_SOURCE={_RDMA_CORE}")


@dataclass(frozen=True)
class Provider:
    """What the recipe leaves in `directory`, which serves a compiler for both -I and -L."""

    directory: Path

    @property
    def header(self) -> Path:
        """That of the direct verbs."""
        return self.directory / "infiniband/pvrdmadv.h"

    @property
    def plugin(self) -> Path:
        """The library, by the name under which libibverbs looks for it."""
        return max(self.directory.glob("libpvrdma-rdmav*.so"), key=lambda it: it.lstat().st_mtime)

    @property
    def after_stock(self) -> Path:
        """A copy that leaves the device to the stock provider, even in a program that links it."""
        return self.directory / "after-stock.so"

    @property
    def release(self) -> str:
        """That of rdma-core, such as "56". It works with no other."""
        return (self.directory / "rdma-core-release").read_text().strip()


def build_root() -> Path:
    """Returns the root that builds it."""
    return root.layer(root.build(), PACKAGES, "libibverbs for the provider")


def mounts(tree: Path) -> dict[str, Path]:
    """Maps a place in the sandbox to the source of the libibverbs that the root `tree` has."""
    # A binary package that was only built again has a suffix which its source lacks.
    version = re.sub(r"\+b\d+$", "", root.installed(tree)["libibverbs1"])

    def fetch(path: Path) -> None:
        step = Step("fetching the source of rdma-core", path / "log")
        with cache.whole_or_nothing(path / "tree") as unpacked:
            archive.unpack_source(tree, "rdma-core", version, unpacked, step)

    return {_RDMA_CORE: cache.entry(f"rdma-core-{cache.key(version)}", fetch) / "tree"}


def ensure() -> Provider:
    """Returns the provider, building it if its sources have changed."""
    if checkout.INSTALLED:
        return Provider(checkout.TOP / INSTALLED)
    tree = build_root()
    read = {f"{sandbox.CHECKOUT}/{name}": checkout.TOP / name for name in ("abi", CRATE, _RECIPE)}

    def build(path: Path) -> None:
        argv = [*ENVIRONMENT, "sh", _RECIPE, f"build/{path.name}"]
        write = {f"{sandbox.CHECKOUT}/build": checkout.BUILD}
        line = checkout.with_cargo(tree, argv, read | mounts(tree), write, sandbox.CHECKOUT)
        Step("building the provider", path / "log").run(
            line, remedies={"": "--provider stock does without it."}
        )

    version = cache.key(str(tree), cache.fingerprint(read.values()))
    return Provider(cache.refresh(BUILT, build, version))
