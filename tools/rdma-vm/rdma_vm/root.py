# SPDX-License-Identifier: GPL-2.0
"""The Debian root: the build environment, and the guest's file system."""

import filecmp
import os
import re
import shutil
import signal
import stat
from collections.abc import Collection
from pathlib import Path

from . import cache, host, network
from .errors import SetupError
from .step import Step, need_space

SUITE = "trixie"

_TOOLS, _GUEST = "tools.list", "guest.list"
_GIBIBYTES = 4
_SCRATCH = "/var/tmp"

# Backports win, except for Rust: the suite's own is the kernel's minimum and does not drift.
PREFERENCES = f"""\
Package: src:rustc src:rust-bindgen-cli
Pin: release n={SUITE}-backports
Pin-Priority: -1

Package: *
Pin: release n={SUITE}-backports
Pin-Priority: 500
"""

MIRROR_REMEDY = (
    f"Check the network, or set RDMA_VM_MIRROR to a mirror that has {SUITE} and its backports."
)

_PACKAGE_REMEDY = f"A package must be in the main component of {SUITE} or its backports."

# Unpacking an archive leaves every file to the caller, who can then delete the cache. The trap
# passes SIGTERM on to mmdebstrap, which then undoes its mounts and removes its files.
_UNPACK = """
    trap 'trap "" TERM; kill 0; wait' TERM
    umask 022
    "$@" | tar -x -C tree --no-same-owner --no-same-permissions --exclude='./dev/*' &
    wait $!
"""


def packages(*lists: str) -> set[str]:
    """Returns the packages that `lists` in the configuration name."""
    lines = (line for name in lists for line in (cache.CONFIG / name).read_text().splitlines())
    return {name for line in lines for name in line.partition("#")[0].split()}


def sources() -> list[str]:
    """Returns the lines of the root's sources.list."""
    uri = network.mirror()
    return [f"deb {uri} {suite} main" for suite in (SUITE, f"{SUITE}-backports")]


def _scratch() -> Path:
    """Returns where mmdebstrap works. Other users must reach it, and /tmp may be too small."""
    path = Path(os.environ.get("TMPDIR") or _SCRATCH)
    if not (path.is_dir() and path.stat().st_mode & stat.S_IWOTH):
        path = Path(_SCRATCH)
    if shutil.disk_usage(path).free < _GIBIBYTES << 30:
        raise SetupError(
            f"building the Debian root needs {_GIBIBYTES} GiB in {path}. Free some space, or set "
            "TMPDIR to a world-writable directory on another disk."
        )
    return path


def _bootstrap(path: Path, names: list[str]) -> None:
    host.require_bootstrap()
    tree = path / "tree"
    shutil.rmtree(tree, ignore_errors=True)
    need_space(path, _GIBIBYTES)
    tree.mkdir()
    (path / "preferences").write_text(PREFERENCES)
    (path.parent / "packages").mkdir(exist_ok=True)
    env = {**network.apt_environment(), "TMPDIR": str(_scratch())}
    archives = "/var/cache/apt/archives"
    bootstrap = [
        "mmdebstrap",
        f"--mode={'root' if os.geteuid() == 0 else 'unshare'}",
        "--verbose",
        "--variant=apt",
        "--format=tar",
        "--skip=essential/unlink",
        f"--keyring={host.KEYRING}",
        "--dpkgopt=force-unsafe-io",
        f"--include={','.join(names)}",
        "--setup-hook=upload preferences /etc/apt/preferences.d/backports",
        f'--setup-hook=mkdir -p "$1"{archives}',
        f"--setup-hook=sync-in ../packages {archives}",
        f"--customize-hook=sync-out {archives} ../packages",
        SUITE,
        "-",
        *sources(),
    ]
    Step("building the Debian root (about 3 minutes)", path / "log").run(
        ["bash", "-o", "pipefail", "-c", _UNPACK, "bash", *bootstrap],
        env=env,
        stop=signal.SIGTERM,
        remedies={
            "Unable to locate package": _PACKAGE_REMEDY,
            "has no installation candidate": _PACKAGE_REMEDY,
            "Failed to fetch": MIRROR_REMEDY,
            "apt-get update": MIRROR_REMEDY,
        },
    )


def _share_files(tree: Path, base: Path) -> None:
    """Makes each file that `base` has too a hard link to that, as neither is ever written to."""
    for file in cache.source_files(tree / "usr"):
        twin = base / file.relative_to(tree)
        if file.is_symlink() or twin.is_symlink() or not twin.is_file():
            continue
        if file.stat().st_mode == twin.stat().st_mode and filecmp.cmp(file, twin):
            file.unlink()
            file.hardlink_to(twin)


def _entry(wanted: set[str], base: Path | None = None) -> Path:
    names = sorted(wanted)

    def fill(path: Path) -> None:
        _bootstrap(path, names)
        if base:
            _share_files(path / "tree", base)

    return cache.entry(f"root-{cache.key(SUITE, PREFERENCES, *names)}", fill) / "tree"


def ensure() -> Path:
    """Returns the root, building it if need be."""
    tree = _entry(packages(_TOOLS, _GUEST))
    host.require_sandbox()
    return tree


def extended(extra: Collection[str]) -> Path:
    """Returns a root that also has the packages `extra`."""
    base = ensure()
    absent = set(extra) - installed(base) if extra else None
    return _entry(packages(_TOOLS, _GUEST) | absent, base) if absent else base


def slim(extra: Collection[str]) -> Path:
    """Returns a root with the guest's packages and `extra`, but not the tools that build ours."""
    return _entry({*packages(_GUEST), *extra}, ensure())


def installed(tree: Path) -> set[str]:
    """Returns the packages that the root `tree` has."""
    status = (tree / "var/lib/dpkg/status").read_text(errors="replace")
    return set(re.findall(r"^Package: (.*)", status, re.MULTILINE))
