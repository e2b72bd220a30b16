# SPDX-License-Identifier: GPL-2.0
"""Reads what the compilers said in the log of a failed build."""

import re
from collections.abc import Mapping
from pathlib import Path

_ERRORS_SHOWN = 5

# gcc's and Clang's are a heading, between what leads to it and its excerpts and notes.
_C_CONTEXT = r"""(?:
    (?:In\ file\ included\ from | In\ function | \ +(?:inlined\ )?from)\ .*\n
    | \S+:\ (?:In\ function\ .* | At\ top\ level:)\n
)*"""
_C_EXCERPT = r"(?:\ +\d*\ \|.*\n | \ +\+\+\+\ \|.*\n | \d+\ \|.*\n)*"
_ERROR = re.compile(
    rf"""^(?:
        # rustc ends each with an empty line.
        error(?:\[\w+\])?:\ (?!aborting\ due\ to).*\n (?:.+\n)*
        | {_C_CONTEXT} \S+\ (?:fatal\ )?error:\ .*\n {_C_EXCERPT}
            (?:{_C_CONTEXT} \S+\ note:\ .*\n {_C_EXCERPT})*
        | ERROR:\ modpost:\ .*\n
    )""",
    re.MULTILINE | re.VERBOSE,
)
_QUOTED_SOURCE = r"^ *\d+ +[|+~-].*"


def first_errors(log: str) -> str:
    """Returns the first errors in `log`, each whole. It is empty if no compiler complained."""
    errors = _ERROR.findall(log)
    if (left_out := len(errors) - _ERRORS_SHOWN) > 0:
        errors[_ERRORS_SHOWN:] = [f"... and {left_out} more."]
    return "\n".join(errors).rstrip()


def on_host(text: str, places: Mapping[str, Path]) -> str:
    """Returns `text` with the host's directories for `places`, which are in the sandbox."""
    if not places:
        return text
    longest_first = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    return re.sub(
        rf"(?m){_QUOTED_SOURCE}|(?<![\w./-])({longest_first})(?![\w.-])",
        lambda found: str(places[found[1]]) if found[1] else found[0],
        text,
    )
