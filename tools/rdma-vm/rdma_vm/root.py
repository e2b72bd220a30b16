# SPDX-License-Identifier: GPL-2.0
"""The Debian root: the build environment, and the guest's file system."""

import shutil
import subprocess
from pathlib import Path

from . import cache
from .errors import SetupError

SUITE = "trixie"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"

# Backports win, except for Rust: the suite's own is the kernel's minimum and does not drift.
PREFERENCES = f"""\
Package: src:rustc src:rust-bindgen-cli
Pin: release n={SUITE}-backports
Pin-Priority: -1

Package: *
Pin: release n={SUITE}-backports
Pin-Priority: 500
"""


def packages() -> list[str]:
    """Returns the names of the packages to install."""
    lines = (cache.CONFIG / "packages.list").read_text().splitlines()
    return sorted(name for line in lines for name in line.partition("#")[0].split())


def mirror() -> str:
    """Returns the Debian mirror that the host's apt uses."""
    found = subprocess.run(
        ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"],
        capture_output=True,
        text=True,
        check=True,
    ).stdout.split()
    if not found:
        raise SetupError("apt knows no Debian mirror: run 'apt-get update'")
    return found[0]


def _bootstrap(path: Path) -> None:
    tree = path / "tree"
    shutil.rmtree(tree, ignore_errors=True)
    tree.mkdir()
    preferences = path / "preferences"
    preferences.write_text(PREFERENCES)
    uri = mirror()
    # Unpacking an archive leaves every file to the caller, who can then delete the cache.
    with subprocess.Popen(
        [
            "mmdebstrap",
            "--variant=apt",
            "--format=tar",
            f"--keyring={KEYRING}",
            "--dpkgopt=force-unsafe-io",
            f"--include={','.join(packages())}",
            f"--setup-hook=upload {preferences} /etc/apt/preferences.d/backports",
            SUITE,
            "-",
            f"deb {uri} {SUITE} main",
            f"deb {uri} {SUITE}-backports main",
        ],
        stdout=subprocess.PIPE,
    ) as bootstrap:
        subprocess.run(
            ["tar", "-x", "--no-same-owner", "--no-same-permissions", "--exclude=./dev/*"],
            cwd=tree,
            stdin=bootstrap.stdout,
            check=True,
        )
    if bootstrap.returncode:
        raise SetupError("mmdebstrap failed")


def ensure() -> Path:
    """Returns the root, building it if need be."""
    return cache.entry(f"root-{cache.key(SUITE, PREFERENCES, *packages())}", _bootstrap) / "tree"
