# SPDX-License-Identifier: GPL-2.0
"""`make dist`: the source archive."""

import shutil
import subprocess

from rdma_vm import VERSION
from rdma_vm.errors import SetupError
from rdma_vm.messages import say
from rdma_vm.provision import checkout
from rdma_vm.provision.step import Step


def main(_argv: list[str]) -> int:
    """Archives the last commit, and prints the archive's path."""
    if not ((checkout.TOP / ".git").exists() and shutil.which("git")):
        raise SetupError("an archive is made from a commit, so this needs git and a clone.")
    git = ["git", "-C", str(checkout.TOP)]
    if subprocess.run([*git, "diff", "--quiet", "HEAD"], check=False).returncode:
        say("the archive leaves out the changes that are not committed")
    name = f"rust-rdma-{VERSION}"
    archive = checkout.BUILD / f"{name}.tar.gz"
    checkout.BUILD.mkdir(exist_ok=True)
    Step("archiving", checkout.BUILD / "dist.log").run(
        [*git, "archive", f"--prefix={name}/", f"--output={archive}", "HEAD"]
    )
    print(archive)
    return 0
