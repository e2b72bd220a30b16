# SPDX-License-Identifier: GPL-2.0
"""The Debian root: the build environment, and the guest's file system."""

import os
import shutil
import signal
import stat
from pathlib import Path

from . import cache, host, network
from .errors import SetupError
from .step import Step, need_space

SUITE = "trixie"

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

# Unpacking an archive leaves every file to the caller, who can then delete the cache. The trap
# passes SIGTERM on to mmdebstrap, which then undoes its mounts and removes its files.
_UNPACK = """
    trap 'trap "" TERM; kill 0; wait' TERM
    umask 022
    "$@" | tar -x -C tree --no-same-owner --no-same-permissions --exclude='./dev/*' &
    wait $!
"""


def packages() -> list[str]:
    """Returns the names of the packages to install."""
    lines = (cache.CONFIG / "packages.list").read_text().splitlines()
    return sorted(name for line in lines for name in line.partition("#")[0].split())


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


def _bootstrap(path: Path) -> None:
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
        f"--include={','.join(packages())}",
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
        remedies={"apt-get update": MIRROR_REMEDY, "Failed to fetch": MIRROR_REMEDY},
    )


def ensure() -> Path:
    """Returns the root, building it if need be."""
    tree = cache.entry(f"root-{cache.key(SUITE, PREFERENCES, *packages())}", _bootstrap) / "tree"
    host.require_sandbox()
    return tree
