# SPDX-License-Identifier: GPL-2.0
"""The checkout, and the root's tools at work on it."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import cache, network, sandbox
from .step import Step

TOP = Path(__file__).resolve().parents[3]
BUILD = TOP / "build"
EMULATOR = "tools/rdma-emu"

_CARGO_HOME = "/cargo"


def _cargo_home() -> Path:
    config = network.cargo_config()

    def configure(path: Path) -> None:
        (path / "config.toml").write_text(config)

    return cache.entry("cargo", configure, cache.key(config))


def command(
    root: Path,
    argv: Sequence[str],
    *,
    read: Mapping[str, Path] | None = None,
    cwd: str = "",
) -> list[str]:
    """Returns a command line that runs `argv` in the checkout's directory `cwd`, with a network."""
    BUILD.mkdir(exist_ok=True)
    env = {
        "CARGO_HOME": _CARGO_HOME,
        "CARGO_TARGET_DIR": f"{sandbox.CHECKOUT}/build/cargo",
        "LANG": "C.UTF-8",
        "PYTHONDONTWRITEBYTECODE": "1",
        "TERM": os.environ.get("TERM", "dumb"),
    }
    write = {sandbox.CHECKOUT: TOP, _CARGO_HOME: _cargo_home()}
    where = f"{sandbox.CHECKOUT}/{cwd}"
    return sandbox.command(root, argv, read=read, write=write, env=env, cwd=where, network=True)


def cargo(root: Path, *argv: str) -> list[str]:
    """Returns a command line that runs Cargo on the emulator's workspace."""
    return command(root, ["cargo", *argv], cwd=EMULATOR)


def emulator(root: Path) -> Path:
    """Returns the emulator's binary, building it if need be."""

    def build(path: Path) -> None:
        Step("building the emulator", path / "log").run(
            cargo(root, "build", "--release", "--locked", "--package", "rdma-emu")
        )
        # Cargo may be asked to replace its own copy while a guest is starting.
        shutil.copy(BUILD / "cargo/release/rdma-emu", path / "new")
        (path / "new").replace(path / "rdma-emu")

    version = cache.key(str(root), cache.fingerprint([TOP / EMULATOR]))
    return cache.refresh(BUILD / "emulator", build, version) / "rdma-emu"
