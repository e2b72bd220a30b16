# SPDX-License-Identifier: GPL-2.0
"""Gives the frames of a process's call stack their functions, files and lines."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

_FRAME = re.compile(r"(0x[0-9a-f]{1,16}) (/.*)")
_ANSWER = re.compile(r"(?m)^0x[0-9a-f]{16}\n")
_EXPORT = re.compile(r"(?m)^([0-9a-f]{16}) ([0-9a-f]{16}) ")
_SOURCE_LINE = re.compile(r"[^?].*?:[1-9][0-9]*")

# Runs a program in the guest, which has the process's files. Returns its output, if it has any.
Runner = Callable[[Sequence[str]], str]


def _lines(frame: re.Match[str], answer: str, exports: str) -> list[str]:
    """An answer has two lines for a function, and two more for each that it is inlined into."""
    address, path = frame.groups()
    ranges = ((int(start, 16), int(size, 16)) for start, size in _EXPORT.findall(exports))
    is_exported = any(0 <= int(address, 16) - start < size for start, size in ranges)
    words, place = answer.splitlines(), f"{path}+{address}"
    lines = []
    for function, source in zip(words[::2], words[1::2], strict=False):
        found = _SOURCE_LINE.match(source)
        # In a stripped file, addr2line names whichever exported function comes before.
        is_sure = is_exported or not source.startswith("??")
        lines.append(f"{function} " * is_sure + (found[0] if found else place))
    return lines or [place]


def resolve(frames: Iterable[str], run: Runner) -> dict[str, list[str]]:
    """Maps each frame, as the provider has worded it, to its lines for the user."""
    by_file = defaultdict(list)
    for frame in filter(None, map(_FRAME.fullmatch, dict.fromkeys(frames))):
        by_file[frame[2]].append(frame)
    resolved: dict[str, list[str]] = {}
    for path, wanted in by_file.items():
        output = run(["addr2line", "-aCfi", "-e", path, *(frame[1] for frame in wanted)])
        exports = run(["nm", "-DS", "--defined-only", path]) if "??:" in output else ""
        answers = iter(_ANSWER.split(output)[1:])
        resolved |= {frame[0]: _lines(frame, next(answers, ""), exports) for frame in wanted}
    return resolved


def spelt_out(frames: Iterable[str], resolved: dict[str, list[str]]) -> list[str]:
    """Returns the lines of a stack, without the C library's start of the program."""
    lines = [line for frame in frames for line in resolved.get(frame, [])]
    mains = [index for index, line in enumerate(lines) if line.startswith("main ")]
    return lines[: mains[-1] + 1] if mains else lines
