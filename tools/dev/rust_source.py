# SPDX-License-Identifier: GPL-2.0
"""As much of Rust's syntax as the linters need. It expects code that compiles."""

import re
from collections.abc import Iterator
from pathlib import Path

_PROSE = re.compile(
    r"""//[^\n]* | /\*.*?\*/
    | \b[bc]?r(\#*)".*?"\1
    | "(?:\\.|[^"\\])*"
    | '(?:\\.[^']*|[^'\\])'""",
    re.VERBOSE | re.DOTALL,
)
_TEST_MODULE = re.compile(
    r"#\[cfg\(CONFIG_RUST_RDMA_KUNIT_TEST\)\]\s*(?:#\[.*\]\s*)*(?:pub\S* )?mod \w+ \{"
)


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def code(file: Path) -> str:
    """Returns the text of `file`, with spaces in place of comments and quoted literals."""
    return _PROSE.sub(lambda found: _blank(found[0]), file.read_text())


def block_end(text: str, start: int) -> int:
    """Returns the position after the first pair of braces from `start` on."""
    depth = 0
    for brace in re.compile(r"[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    return len(text)


def without_tests(text: str) -> str:
    """Returns `text`, with spaces in place of its KUnit modules."""
    while module := _TEST_MODULE.search(text):
        start, end = module.start(), block_end(text, module.start())
        text = text[:start] + _blank(text[start:end]) + text[end:]
    return text


def branches(text: str, start: int) -> Iterator[re.Match[str]]:
    """Yields the first name of the path at `start`, or of each path in the braces there."""
    depth, is_first = 0, True
    for token in re.compile(r"\w+|[*{},]").finditer(text, start):
        if token[0] in "{}":
            depth += 1 if token[0] == "{" else -1
        elif token[0] == ",":
            is_first = is_first or depth == 1
        elif is_first:
            is_first = False
            yield token
        if depth == 0:
            return


def line_of(text: str, position: int) -> int:
    """Counts from 1."""
    return text.count("\n", 0, position) + 1
