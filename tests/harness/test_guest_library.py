# SPDX-License-Identifier: GPL-2.0
"""A guest case must fail wherever in it a command fails."""

import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

LIBRARY = Path(__file__).parents[1] / "guest/lib/cases.sh"


def test_no_function_replaces_another():
    text = "".join(file.read_text() for file in LIBRARY.parents[1].glob("*/*.sh"))
    definitions = Counter(re.findall(r"^(\w+)\(\)", text, re.MULTILINE))
    assert definitions["check"] == 1
    assert [name for name, count in definitions.items() if count > 1] == []


@pytest.mark.parametrize(
    ("body", "passes"),
    [
        ("true", True),
        ("prints ^a$ echo a; not false; equal 1 1", True),
        ("inner() { false; }; outer() { inner >&2; }; not outer", True),
        ("false; true", False),
        ("inner() { false; true; }; inner; true", False),
        ("inner() { false; echo a; }; prints a inner; true", False),
        ("inner() { false; echo a; }; x=$(inner); true", False),
        ("inner() { false; true; }; inner & wait $!; true", False),
        ("prints b echo a; true", False),
        ("false | cat; true", False),
        ("not true; true", False),
        ("equal 1 2; true", False),
        ("PATIENCE=0; await false; true", False),
    ],
)
def test_case(body, passes):
    script = f'. "$0"; body() {{ {body}; }}; check name body'
    run = subprocess.run(
        ["bash", "-c", script, LIBRARY], capture_output=True, text=True, check=True
    )
    assert run.stdout.splitlines()[-1].startswith("ok 1 name" if passes else "not ok 1 name")
