# SPDX-License-Identifier: GPL-2.0
"""`make wheel`: the Python package, built in a root so that the host needs no tool for it."""

from rdma_vm import VERSION
from rdma_vm.provision import checkout, root
from rdma_vm.provision.step import Step


def main(_argv: list[str]) -> int:
    """Builds it from the files as they are, and prints its path."""
    tree = root.layer(root.base(), ["python3-hatchling"])
    argv = ["python3", "-m", "hatchling", "build", "--target=wheel", "--directory=build"]
    line = checkout.command(tree, argv)
    Step("building the wheel", checkout.BUILD / "wheel.log").run(line)
    print(checkout.BUILD / f"rdma_vm-{VERSION}-py3-none-any.whl")
    return 0
