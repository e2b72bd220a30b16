# SPDX-License-Identifier: GPL-2.0
"""The checkout, or the copy that was installed from one, and the root's tools at work on it."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import cache, network, root, sandbox
from .step import Step


def installed_build(top: Path) -> Path:
    """Returns what stands in for `build` in the copy that is installed at `top`."""
    return cache.directory() / f"installed-{cache.key(str(top))}"


TOP = Path(__file__).resolve().parents[4]
EMULATOR = "tools/rdma-emu"
# An installed copy has this link in place of the emulator's source, and is never written to.
EMULATOR_LINK = "rdma-emu"
INSTALLED = (TOP / EMULATOR_LINK).is_symlink()
BUILD = installed_build(TOP) if INSTALLED else TOP / "build"
BUILT_EMULATOR = BUILD / "emulator/rdma-emu"
BUILT_SHARE_SERVER = BUILD / "share-server/rdma-vm-share"

_CARGO_HOME = "/cargo"


def _cargo_home() -> Path:
    config = network.cargo_config()

    def configure(path: Path) -> None:
        (path / "config.toml").write_text(config)

    return cache.entry("cargo", configure, cache.key(config))


def command(
    tree: Path,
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
    return sandbox.command(tree, argv, read=read, write=write, env=env, cwd=where, network=True)


def cargo(tree: Path, *argv: str) -> list[str]:
    """Returns a command line that runs Cargo on the emulator's workspace."""
    return command(tree, ["cargo", *argv], cwd=EMULATOR)


def _program(title: str, binary: Path) -> Path:
    """Builds the package that is named like `binary`, if its sources have changed."""
    tree = root.build()
    # Static, since the host's C library may be older than the root's.
    argv = ["rustc", "--release", "--locked", f"--package={binary.name}", f"--bin={binary.name}"]
    argv += ["--", "-Ctarget-feature=+crt-static"]

    def build(path: Path) -> None:
        Step(f"building {title}", path / "log").run(cargo(tree, *argv))
        # Cargo may be asked to replace its own copy while a guest is starting.
        shutil.copy(BUILD / "cargo/release" / binary.name, path / "new")
        (path / "new").replace(binary)

    version = cache.key(str(tree), *argv, cache.fingerprint([TOP / EMULATOR]))
    cache.refresh(binary.parent, build, version)
    return binary


def emulator() -> Path:
    """Returns the emulator's binary, building it if need be."""
    return TOP / EMULATOR_LINK if INSTALLED else _program("the emulator", BUILT_EMULATOR)


def share_server() -> Path:
    """Returns the binary that serves shares, building it if need be."""
    if INSTALLED:
        return TOP / BUILT_SHARE_SERVER.name
    return _program("the share server", BUILT_SHARE_SERVER)
