# SPDX-License-Identifier: GPL-2.0
"""`make deb`: the Debian packages, built in a root so that the host needs none of the helpers."""

import shutil

from rdma_vm.provision import cache, checkout, provider, root, sandbox
from rdma_vm.provision.step import Step

_HELPERS = ("build-essential", "debhelper", "dh-dkms", "python3-sphinx")
_NOT_SOURCE = shutil.ignore_patterns(".git", "__pycache__", "build", "rust-project.json", "target")


def main(_argv: list[str]) -> int:
    """Builds the packages from the files as they are, and prints their paths."""
    tree = root.layer(provider.build_root(), _HELPERS, "Debian's helpers")
    with cache.locked(work := checkout.BUILD / "deb"):
        shutil.rmtree(source := work / "rust-rdma", ignore_errors=True)
        for old in work.glob("rust-rdma*"):
            old.unlink()
        shutil.copytree(checkout.TOP, source, ignore=_NOT_SOURCE)
        # A directory of its own, as these programs are not linked statically.
        argv = [*provider.ENVIRONMENT, f"CARGO_TARGET_DIR={sandbox.CHECKOUT}/build/deb/cargo"]
        argv += ["DEB_BUILD_OPTIONS=noautodbgsym", "dpkg-buildpackage", "--no-sign"]
        cwd = str(source.relative_to(checkout.TOP))
        Step("building the packages", work / "log").run(
            checkout.command(tree, argv, read=provider.mounts(tree), cwd=cwd)
        )
        shutil.rmtree(source)
    print(*sorted(work.glob("*.deb")), sep="\n")
    return 0
