# SPDX-License-Identifier: GPL-2.0
"""Where the checkout's files belong in a kernel tree, and how they read there."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rdma_vm.provision import cache, kernel
from rdma_vm.provision.checkout import TOP

_MANUAL = Path("Documentation/infiniband")
# Not the kernel's own rust/, which has helpers, bindings and an exports.c already.
ABSTRACTIONS = Path(kernel.GRAFT)
_SUBSYSTEM = ABSTRACTIONS.parent

_DIRECTORIES = {"rust": ABSTRACTIONS, "drivers": Path("drivers"), "include": Path("include")}
_SOURCE = re.compile(r"\w[\w-]*\.(rs|c|h)|Makefile\.rdma|parameters|\.gitignore|\.kunitconfig")

_PAGES = ("abstractions", "efa_rust", "vmw_pvrdma_rust", "pvrdma-extensions")
_FRONT_PAGE = """\
.. SPDX-License-Identifier: GPL-2.0

====================
RDMA drivers in Rust
====================

These pages and the code that they describe come from rust-rdma. That project
also has the device emulator ``rdma-emu``, and the other tools that they name.

.. toctree::
   :maxdepth: 1

""" + "".join(f"   {page}\n" for page in _PAGES)


@dataclass(frozen=True)
class Hook:
    """A line that one of the kernel's own files gains, and the line that it follows."""

    file: Path
    line: str
    after: str


HOOKS = (
    Hook(
        _SUBSYSTEM / "Kconfig",
        f'source "{ABSTRACTIONS}/Kconfig"',
        'source "drivers/infiniband/hw/vmw_pvrdma/Kconfig"',
    ),
    Hook(
        _SUBSYSTEM / "Makefile",
        "include $(src)/rust/Makefile.rdma",
        "obj-$(CONFIG_INFINIBAND) += sw/",
    ),
    Hook(_MANUAL / "index.rst", "   rust", "   ipoib"),
)


def _sources() -> Iterator[tuple[Path, Path]]:
    """Yields each source file and its place, without what a build or an editor left beside it."""
    ignored = (TOP / "rust/.gitignore").read_text().splitlines()
    generated = {TOP / f"rust{line}" for line in ignored if line.startswith("/")}
    for directory, place in _DIRECTORIES.items():
        for file in cache.source_files(TOP / directory):
            if _SOURCE.fullmatch(file.name) and file not in generated:
                yield file, place / file.relative_to(TOP / directory)
    yield TOP / "Kconfig", ABSTRACTIONS / "Kconfig"


def _with_moved_pages(content: bytes) -> bytes:
    for page in _PAGES:
        old, new = f"Documentation/{page}.rst", f"{_MANUAL}/{page}.rst"
        content = content.replace(old.encode(), new.encode())
    return content


def _page(name: str) -> bytes:
    """Returns a page, with plain words for its links to those that stay behind."""

    def reword(link: re.Match[str]) -> str:
        if link["page"] in _PAGES:
            return link[0]
        return link["words"] or f"rust-rdma's ``{link['page']}.rst``"

    text = (TOP / f"Documentation/{name}.rst").read_bytes().decode()
    return re.sub(r":doc:`(?:(?P<words>[^`<]+)\s<)?(?P<page>[^`<>]+)>?`", reword, text).encode()


def files() -> dict[Path, bytes]:
    """Returns the content of each file that a kernel tree gains."""
    found = {place: file.read_bytes() for file, place in _sources()}
    found |= {_MANUAL / f"{name}.rst": _page(name) for name in _PAGES}
    found[_MANUAL / "rust.rst"] = _FRONT_PAGE.encode()
    return {place: _with_moved_pages(content) for place, content in found.items()}
