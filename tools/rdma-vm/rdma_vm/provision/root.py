# SPDX-License-Identifier: GPL-2.0
"""The Debian roots: the guest's file system, and the environments that build and test.

One small root is bootstrapped. Each other is a layer: a copy of a root with more packages in it.
"""

import os
import re
import shutil
import signal
import stat
from collections.abc import Iterable
from pathlib import Path

from rdma_vm.errors import SetupError

from . import archive, cache, checkout, host, network
from .step import Step, need_space

# Layers are installed by fakeroot, and may be fetched over TLS.
_BASE_PACKAGES = ("ca-certificates", "fakeroot")
_GIBIBYTES = 1
_SCRATCH = "/var/tmp"

# Unpacking an archive leaves every file to the caller, who can then delete the cache. The trap
# passes SIGTERM on to mmdebstrap, which then undoes its mounts and removes its files.
_UNPACK = """
    trap 'trap "" TERM; kill 0; wait' TERM
    umask 022
    "$@" | tar -x -C tree --no-same-owner --no-same-permissions --exclude='./dev/*' &
    wait $!
"""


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
    need_space(path, _GIBIBYTES)
    (path / "preferences").write_text(archive.PREFER_BACKPORTS)
    bootstrap = [
        "mmdebstrap",
        f"--mode={'root' if os.geteuid() == 0 else 'unshare'}",
        "--verbose",
        "--variant=apt",
        "--format=tar",
        f"--keyring={host.KEYRING}",
        "--dpkgopt=force-unsafe-io",
        f"--include={','.join(_BASE_PACKAGES)}",
        "--setup-hook=upload preferences /etc/apt/preferences",
        archive.SUITE,
        "-",
        *archive.sources(network.mirror()),
    ]
    with cache.whole_or_nothing(path / "tree") as tree:
        Step("bootstrapping Debian", path / "log").run(
            ["bash", "-o", "pipefail", "-c", _UNPACK, "bash", *bootstrap],
            env={**network.apt_environment(), "TMPDIR": str(_scratch())},
            stop=signal.SIGTERM,
            remedies=dict.fromkeys(("Failed to fetch", "apt-get update"), archive.MIRROR_REMEDY),
        )
    # Packages ask this script before they start a service.
    (policy := tree / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)


def base() -> Path:
    """Returns the root that all others are layers on."""
    key = cache.key(archive.PREFER_BACKPORTS, *_BASE_PACKAGES)
    tree = cache.entry(f"root-{key}", _bootstrap) / "tree"
    host.require_sandbox()
    return tree


def layer(parent: Path, packages: Iterable[str], title: str = "", remedy: str = "") -> Path:
    """Returns the root `parent` with `packages` added. `remedy` is for one that cannot be had."""
    names = sorted(set(packages))
    if not names:
        return parent

    def fill(path: Path) -> None:
        need_space(path, _GIBIBYTES)
        step = Step(f"installing {title or ', '.join(names)}", path / "log")
        others = (str(entry) for entry in parent.iterdir() if entry.name != "usr")
        with cache.whole_or_nothing(path / "tree") as tree:
            # dpkg replaces files whole, so those in /usr can be shared. Others are edited in place.
            step.run(["cp", "--archive", "--link", str(parent / "usr"), "tree"])
            step.run(["cp", "--archive", *others, "tree"])
            archive.install(tree, names, step, remedy)

    key = cache.key(parent.parent.name, *checkout.words("versions"), *names)
    return cache.entry(f"root-{key}", fill) / "tree"


def check_names(packages: Iterable[str]) -> None:
    """Refuses `packages` if Debian has no package of one's name."""
    archive.check_names(base(), set(packages))


def guest(extra: Iterable[str] = ()) -> Path:
    """Returns the guests' root, with the packages `extra` in it."""
    tree = layer(base(), checkout.words("guest.list"), "the guest's programs")
    return layer(tree, set(extra) - installed(tree).keys())


def build() -> Path:
    """Returns the root that builds modules and the emulator."""
    return layer(base(), checkout.words("build.list"), "the compilers")


def kernel_build() -> Path:
    """Returns the root that also builds whole kernels."""
    return layer(build(), checkout.words("kernel.list"), "the tools that build a kernel")


def llvm() -> Path:
    """Returns the root that also builds them with LLVM."""
    return layer(kernel_build(), checkout.words("llvm.list"), "LLVM")


def tools() -> Path:
    """Returns the root that also has the linters, and what tests on the host take."""
    return layer(llvm(), checkout.words("tools.list"), "the linters and the tests' tools")


def installed(tree: Path) -> dict[str, str]:
    """Maps the packages that the root `tree` has to their versions."""
    status = (tree / "var/lib/dpkg/status").read_text(errors="replace")
    return dict(re.findall(r"(?ms)^Package: (\S+).*?^Version: (\S+)", status))
