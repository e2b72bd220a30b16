# SPDX-License-Identifier: GPL-2.0
"""Where the checkout's files belong in a kernel tree, and how they read there."""

import os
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

# A device's interface goes to its driver, as nothing else in the kernel uses it.
_PLACES = {
    "abi/efa": _SUBSYSTEM / "hw/efa_rust/abi",
    "abi/macros.rs": ABSTRACTIONS / "abi/macros.rs",
    "abi/pvrdma": _SUBSYSTEM / "hw/vmw_pvrdma_rust/abi",
    "drivers": Path("drivers"),
    "include": Path("include"),
    "rust": ABSTRACTIONS,
}
_SOURCE = re.compile(r"\w[\w-]*\.(rs|c|h)|Makefile\.rdma|parameters|\.gitignore|\.kunitconfig")

_PAGES = ("abstractions", "efa_rust", "vmw_pvrdma_rust", "pvrdma-extensions", "pvrdma-processes")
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
    for name, place in _PLACES.items():
        for file in cache.source_files(TOP / name):
            if _SOURCE.fullmatch(file.name) and file not in generated:
                yield file, place / file.relative_to(TOP / name)
    yield TOP / "Kconfig", ABSTRACTIONS / "Kconfig"


def _with_moved_modules(file: Path, places: dict[Path, Path]) -> bytes:
    """Returns a source file, in which each #[path] leads to where its module has gone."""

    def redirect(path: re.Match[bytes]) -> bytes:
        module = Path(os.path.normpath(file.parent / os.fsdecode(path[0])))
        if module not in places:
            return path[0]
        return os.fsencode(os.path.relpath(places[module], places[file].parent))

    return re.sub(rb'(?<=#\[path = ")\.\./[^"]+', redirect, file.read_bytes())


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
    places = dict(_sources())
    found = {place: _with_moved_modules(file, places) for file, place in places.items()}
    found |= {_MANUAL / f"{name}.rst": _page(name) for name in _PAGES}
    found[_MANUAL / "rust.rst"] = _FRONT_PAGE.encode()
    return {place: _with_moved_pages(content) for place, content in found.items()}
