# SPDX-License-Identifier: GPL-2.0
"""Finds in a console log what went wrong as guest/init loaded the user's modules."""

import errno
import os
import re
from dataclasses import dataclass

_LINES_SHOWN = 40

# The kernel has numbers of its own, and other names for some.
_ERRNO = {**errno.errorcode, 35: "EDEADLK", 95: "EOPNOTSUPP", 512: "ERESTARTSYS", 524: "ENOTSUPP"}
_ERRNO_OF_TEXT = {os.strerror(number): name for number, name in _ERRNO.items()}

_ATTEMPT = re.compile(
    r"--module: loading (?P<module>\S+)\n(?P<said>(?:(?!.*--module: ).*\n)*)"
    r".*--module: (?:loaded|cannot load) (?P=module)(?:: (?P<refusal>.*))?$",
    re.MULTILINE,
)
_PROBE = re.compile(
    r"(?P<device>\S+): (?:Driver (?P<waiting>\S+) requests probe deferral|probe with driver "
    r"(?P<driver>\S+) (?P<how>failed with error|rejects match) -(?P<errno>\d+))$"
)
# The kernel says these of every module that was built outside it.
_TAINT = re.compile("loading out-of-tree module taints kernel|module verification failed")


@dataclass(frozen=True)
class Trouble:
    """What went wrong, and the kernel's lines about it."""

    summary: str
    lines: list[str]


def _attempts(console: str) -> list[re.Match[str]]:
    return list(_ATTEMPT.finditer(console.replace("\r", "")))


def _said(attempt: re.Match[str]) -> list[str]:
    return [line for line in attempt["said"].splitlines() if not _TAINT.search(line)]


def _outcome(probe: re.Match[str]) -> str:
    if probe["waiting"]:
        return f"driver {probe['waiting']} deferred its probe of {probe['device']}"
    verb = "declined" if probe["how"] == "rejects match" else "failed to probe"
    error = _ERRNO.get(int(probe["errno"]), f"error -{probe['errno']}")
    return f"driver {probe['driver']} {verb} {probe['device']} with {error}"


def unbound(console: str) -> list[Trouble]:
    """Returns the probes that did not bind their device, each with what was said since the last."""
    found: dict[str, Trouble] = {}
    for attempt in _attempts(console):
        lines, start = _said(attempt), 0
        for end, line in enumerate(lines, 1):
            if probe := _PROBE.search(line):
                # A deferred probe is tried again and again.
                summary = _outcome(probe)
                found.setdefault(summary, Trouble(summary, lines[start:end][-_LINES_SHOWN:]))
                start = end
    return list(found.values())


def refused(console: str) -> Trouble | None:
    """Returns why a module did not load, if one did not."""
    for attempt in _attempts(console):
        if attempt["refusal"] is not None:
            reason = re.sub(r".*could not insert '.*?': ", "", attempt["refusal"])
            name = f"{_ERRNO_OF_TEXT[reason]}, " if reason in _ERRNO_OF_TEXT else ""
            summary = f"cannot load {attempt['module']}: {name}{reason}"
            return Trouble(summary, _said(attempt)[-_LINES_SHOWN:])
    return None
