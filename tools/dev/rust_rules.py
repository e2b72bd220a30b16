# SPDX-License-Identifier: GPL-2.0
"""Rules for rust/ that Clippy does not know. Each function yields a line for each breach."""

import re
from collections.abc import Iterator
from pathlib import Path

from .rust_source import block_end, branches, code, line_of, without_tests

_CRATE_ROOT = Path("rust/rdma/rdma.rs")
_MAX_UNSAFE_LINES = 10


def _files(top: Path) -> list[Path]:
    return sorted(file.relative_to(top) for file in top.glob("rust/**/*.rs"))


def _module_path(file: Path) -> tuple[str, ...]:
    _, folder, *rest = file.with_suffix("").parts
    if rest == [folder]:
        return (folder,)
    return tuple(rest) if folder == _CRATE_ROOT.stem else (folder, *rest)


def _reexports(root: str) -> dict[str, str]:
    """Maps each name in the root's `pub use self::{...}` to the layer that it comes from."""
    homes: dict[str, str] = {}
    for use in re.finditer(r"^pub use self::", root, re.MULTILINE):
        layers = list(branches(root, use.end()))
        ends = [*(layer.start() for layer in layers[1:]), root.index(";", use.end())]
        for layer, end in zip(layers, ends, strict=True):
            homes |= dict.fromkeys(re.findall(r"\w+\b(?!::)", root[layer.end() : end]), layer[0])
    return homes


def upward_imports(top: Path) -> Iterator[str]:
    """A layer uses only those that the crate's root declares before it, so none form a circle."""
    root = code(top / _CRATE_ROOT)
    layers = re.findall(r"^(?:pub )?mod (\w+);", root, re.MULTILINE)
    homes = _reexports(root)
    for file in _files(top):
        module, text = _module_path(file), without_tests(code(top / file))
        if file == _CRATE_ROOT or module[0] == "tests":
            continue
        if module[0] not in layers:
            yield f"{file}: {_CRATE_ROOT} declares no layer `{module[0]}`"
            continue
        allowed = layers[: layers.index(module[0]) + 1]
        for root_path in re.finditer(rf"\bcrate::|\b(?:super::){{{len(module)}}}", text):
            for name in branches(text, root_path.end()):
                if (used := homes.get(name[0], name[0])) not in allowed:
                    yield f"{file}:{line_of(text, name.start())}: `{module[0]}` uses `{used}`"


def long_unsafe_blocks(top: Path) -> Iterator[str]:
    """One comment cannot justify a long block. The lines of its braces count."""
    for file in _files(top):
        text = code(top / file)
        for block in re.finditer(r"\bunsafe\s*\{", text):
            first = line_of(text, block.start())
            lines = line_of(text, block_end(text, block.start())) - first + 1
            if lines > _MAX_UNSAFE_LINES:
                yield f"{file}:{first}: `unsafe` block of {lines} lines, over {_MAX_UNSAFE_LINES}"
