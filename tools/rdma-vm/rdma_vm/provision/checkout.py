# SPDX-License-Identifier: GPL-2.0
"""The checkout, or the copy that was installed from one, and the root's tools at work on it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import cache, network, sandbox


def installed_build(top: Path) -> Path:
    """Returns what stands in for `build` in the copy that is installed at `top`."""
    return cache.directory() / f"installed-{cache.key(str(top))}"


_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the checkout's files inside the package.
_IN_WHEEL = (_PACKAGE / "checkout").is_dir()
TOP = _PACKAGE / "checkout" if _IN_WHEEL else _PACKAGE.parents[2]
CONFIG = TOP / "tools/rdma-vm/config"
EMULATOR = "tools/rdma-emu"
# `make install` leaves this link in place of the emulator's source.
EMULATOR_LINK = "rdma-emu"
INSTALLED = (TOP / EMULATOR_LINK).is_symlink()
# Neither such a copy nor a wheel's is ever written to.
BUILD = installed_build(TOP) if INSTALLED or _IN_WHEEL else TOP / "build"

_CARGO_HOME = "/cargo"


def words(name: str | Path) -> list[str]:
    """Returns the words of a file, without its comments. A relative `name` is in CONFIG."""
    lines = (CONFIG / name).read_text().splitlines()
    return [word for line in lines for word in line.partition("#")[0].split()]


def in_sandbox(path: Path) -> str:
    """Returns the name that the root's tools have for a path in the checkout."""
    return str(sandbox.CHECKOUT / path.relative_to(TOP))


def _cargo_home() -> Path:
    config = network.cargo_config()

    def configure(path: Path) -> None:
        (path / "config.toml").write_text(config)

    return cache.entry("cargo", configure, cache.key(config))


def with_cargo(
    tree: Path, argv: Sequence[str], read: Mapping[str, Path], write: Mapping[str, Path], cwd: str
) -> list[str]:
    """Returns a command line that runs `argv` with a network, and Cargo set up."""
    env = {
        "CARGO_HOME": _CARGO_HOME,
        "CARGO_TARGET_DIR": f"{sandbox.CHECKOUT}/build/cargo",
        "LANG": "C.UTF-8",
        "PYTHONDONTWRITEBYTECODE": "1",
        "TERM": os.environ.get("TERM", "dumb"),
    }
    write = {**write, _CARGO_HOME: _cargo_home()}
    return sandbox.command(tree, argv, read=read, write=write, env=env, cwd=cwd, network=True)


def command(
    tree: Path, argv: Sequence[str], *, read: Mapping[str, Path] | None = None, cwd: str = ""
) -> list[str]:
    """Returns a command line that runs `argv` in the checkout's directory `cwd`, with a network."""
    BUILD.mkdir(exist_ok=True)
    return with_cargo(tree, argv, read or {}, {sandbox.CHECKOUT: TOP}, f"{sandbox.CHECKOUT}/{cwd}")


def cargo(tree: Path, *argv: str) -> list[str]:
    """Returns a command line that runs Cargo on the emulator's workspace."""
    return command(tree, ["cargo", *argv], cwd=EMULATOR)
