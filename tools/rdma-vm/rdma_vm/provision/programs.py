# SPDX-License-Identifier: GPL-2.0
"""Our programs in Rust. An installation has them built."""

import shutil
from pathlib import Path

from . import cache, checkout, root, sandbox
from .step import Step

EMULATOR, SHARE_SERVER, AGENT = NAMES = ("rdma-emu", "rdma-vm-share", "rdma-vm-agent")
BUILT = checkout.BUILD / "programs"

_SOURCES = ("abi", checkout.EMULATOR)
_RELEASE = "cargo/x86_64-unknown-linux-gnu/release"
# Static, since the host's C library may be older than the root's, and a guest's may be any. With
# --target, Cargo keeps that flag from the macros.
_CARGO = (
    *("env", "RUSTFLAGS=-Ctarget-feature=+crt-static", "cargo", "build", "--release", "--locked"),
    *("--target=x86_64-unknown-linux-gnu", *(f"--package={name}" for name in NAMES)),
)


def ensure() -> Path:
    """Returns the directory that has them, building them if their sources have changed."""
    if checkout.INSTALLED:
        return checkout.TOP
    tree = root.build()
    read = {f"{sandbox.CHECKOUT}/{name}": checkout.TOP / name for name in _SOURCES}
    place = f"{sandbox.CHECKOUT}/{checkout.EMULATOR}"

    def build(path: Path) -> None:
        step = Step("building the emulator and its helpers", path / "log")
        write = {f"{sandbox.CHECKOUT}/build": checkout.BUILD}
        step.run(checkout.with_cargo(tree, _CARGO, read, write, place))
        for name in NAMES:
            # Cargo may be asked to replace its own copy while a guest is starting.
            shutil.copy(checkout.BUILD / _RELEASE / name, path / "new")
            (path / "new").replace(path / name)

    version = cache.key(str(tree), *_CARGO, cache.fingerprint(read.values()))
    return cache.refresh(BUILT, build, version)
