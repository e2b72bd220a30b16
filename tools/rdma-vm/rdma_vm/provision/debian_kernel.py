# SPDX-License-Identifier: GPL-2.0
"""Debian's binary kernel, laid out like the directory of one that was built."""

import shutil
from pathlib import Path

from . import cache, checkout, root, sandbox, source
from .kernel import Kernel
from .step import Step, need_space

NAME = "debian"
# The metadata of its crates names their sources by this place in the sandbox.
MADE_AT = f"{sandbox.OUTPUT}/kdir"

_PACKAGES = ("linux-binary-unsigned", "linux-headers", "linux-modules")
_RECIPE = "tools/rdma-vm/unpack-debian-kernel"


def ensure() -> Kernel:
    """Returns the kernel, making what Debian leaves out if need be."""
    with_source = source.debian_root()
    version = root.installed(with_source)[source.PACKAGE]
    release = f"{version.partition('-')[0]}+deb13-amd64"
    tools = root.layer(
        with_source,
        (f"{package}-{release}={version}" for package in _PACKAGES),
        "Debian's kernel",
        "--kernel release builds one from the source instead.",
    )
    steps = {
        "making the metadata of its Rust crates": [
            f"{sandbox.CHECKOUT}/scripts/prepare-kdir",
            f"/lib/modules/{release}/build",
        ],
        "unpacking it, and building the C drivers": [f"{sandbox.CHECKOUT}/{_RECIPE}", release],
    }

    def fill(path: Path) -> None:
        shutil.rmtree(path / "kdir", ignore_errors=True)
        need_space(path, 1)
        for number, (title, argv) in enumerate(steps.items(), 1):
            Step(f"Debian's kernel: {title}", path / f"log{number}").run(
                sandbox.command(
                    tools,
                    [*argv, MADE_AT],
                    read={sandbox.CHECKOUT: checkout.TOP},
                    write={sandbox.OUTPUT: path},
                    env={"MAKEFLAGS": sandbox.jobs(), "KSRC": f"/{source.TARBALL}"},
                )
            )

    scripts = ((checkout.TOP / name).read_text() for name in ("scripts/prepare-kdir", _RECIPE))
    build = cache.entry(f"kernel-{NAME}-{cache.key(tools.parent.name, *scripts)}", fill) / "kdir"
    return Kernel(NAME, tools, build, build)
