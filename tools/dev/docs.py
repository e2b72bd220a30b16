# SPDX-License-Identifier: GPL-2.0
"""`make docs`: the manual, its man pages and the reference of the abstractions."""

from pathlib import Path

from rdma_vm import VERSION
from rdma_vm.provision import cache, checkout, kernels, modules, root, sandbox
from rdma_vm.provision.step import Step

SOURCE = checkout.TOP / "Documentation"
MAN_PAGES = checkout.BUILD / "man"

_RUSTDOC = "tests/rust-api/document"


def _sphinx(builder: str, output: Path) -> None:
    tree = root.layer(root.base(), ["python3-sphinx"])
    argv = ["sphinx-build", "--fail-on-warning", "--nitpicky", "--quiet", "--builder", builder]
    argv += [f"-Dversion={VERSION}", f"-Drelease={VERSION}", "--doctree-dir=/tmp/doctrees"]
    argv += [f"{sandbox.CHECKOUT}/{SOURCE.name}", sandbox.OUTPUT]
    read, write = {sandbox.CHECKOUT: checkout.TOP}, {sandbox.OUTPUT: output}
    Step("building the manual", checkout.BUILD / f"{output.name}.log").run(
        sandbox.command(tree, argv, read=read, write=write, env={"LANG": "C.UTF-8"})
    )


def man_pages() -> None:
    """Brings MAN_PAGES up to date."""
    version = cache.key(VERSION, cache.fingerprint([SOURCE]))
    cache.refresh(MAN_PAGES, lambda path: _sphinx("man", path), version)


def main(_argv: list[str]) -> int:
    """Fails on any warning. Prints where to start reading."""
    man_pages()
    with cache.locked(output := checkout.BUILD / "docs"):
        _sphinx("html", output)
        linux = kernels.ensure()
        modules.ensure(linux)
        Step("building the API's reference", checkout.BUILD / "api.log").run(
            checkout.command(
                linux.root, [_RUSTDOC, linux.name, "build/docs/api"], read=linux.mounts
            )
        )
    print(output / "index.html")
    return 0
