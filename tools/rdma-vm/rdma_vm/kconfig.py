# SPDX-License-Identifier: GPL-2.0
"""Fragments of a kernel's configuration."""

import re
from collections.abc import Mapping
from pathlib import Path

# Maps names, such as CONFIG_SMP, to values. That of an option which is not set is "n".
Settings = dict[str, str]

_MAX_CHARACTERS = 1 << 20
_SET = re.compile(r'(CONFIG_\w+)\s*=\s*("(?:[^"\\]|\\.)*"|[\w-]+)\s*(?:#.*)?', re.ASCII)
_NOT_SET = re.compile(r"#\s*(CONFIG_\w+)\s+(?i:is\s+not\s+set)", re.ASCII)


def read(file: Path) -> Settings:
    """Returns what `file` sets. Raises ValueError with the line, if one makes no sense."""
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        text = stream.read(_MAX_CHARACTERS + 1)
    if len(text) > _MAX_CHARACTERS:
        raise ValueError(f"{file} is larger than 1 MiB")
    settings = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if found := _SET.fullmatch(line):
            settings[found[1]] = found[2].lower() if found[2] in ("Y", "M", "N") else found[2]
        elif found := _NOT_SET.fullmatch(line):
            settings[found[1]] = "n"
        elif line and not line.startswith("#"):
            raise ValueError(
                f"{file}:{number}: {line[:60]!r} is not CONFIG_NAME=VALUE, in capitals and UTF-8"
            )
    return settings


def lines(settings: Mapping[str, str]) -> list[str]:
    """Returns `settings` as Kconfig spells them."""
    return [
        f"# {name} is not set" if value == "n" else f"{name}={value}"
        for name, value in settings.items()
    ]
