# SPDX-License-Identifier: GPL-2.0
"""Runs listed cases of rdma-core's tests, and prints TAP. A case that skips has failed.

Usage: run_listed.py DIRECTORY LIST... PATTERN, where DIRECTORY holds their package `tests`.
"""

import fnmatch
import importlib
import os
import random
import signal
import sys
import types
import unittest
from pathlib import Path

_PATIENCE_SECONDS = 120


def read_list(path: Path) -> list[str]:
    """Returns the lines of `path` that are neither empty nor comments."""
    return [line for line in path.read_text().splitlines() if line and line[0] != "#"]


def _configure(directory: Path) -> None:
    # The package's own __init__ imports every vendor's tests, which is slow in a guest.
    package = types.ModuleType("tests")
    package.__path__ = [str(directory / "tests")]
    sys.modules["tests"] = package
    sys.path += package.__path__
    # On RoCE that is the IPv4 address. EFA has only one GID.
    has_second_gid = any(Path("/sys/class/infiniband").glob("*/ports/1/gids/1"))
    sys.argv[1:] = ["--gid", "1" if has_second_gid else "0"]
    importlib.import_module("args_parser").parser.parse_args()


def _passes(case: unittest.TestSuite) -> bool:
    signal.alarm(_PATIENCE_SECONDS)
    random.seed(0)
    result = case.run(unittest.TestResult())
    for _, why in result.errors + result.failures + result.skipped:
        print(why)
    return result.testsRun == 1 and result.wasSuccessful() and not result.skipped


def _passes_in_child(case: unittest.TestSuite) -> bool:
    """Keeps a crash, and objects that a case leaves behind, from the next case."""
    sys.stdout.flush()
    child = os.fork()
    if not child:
        passed = _passes(case)
        sys.stdout.flush()
        os._exit(not passed)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        print(signal.strsignal(-status))
    return status == 0


def main() -> None:
    """Runs the cases that the command line selects."""
    directory, *lists, pattern = sys.argv[1:]
    names = fnmatch.filter([name for path in lists for name in read_list(Path(path))], pattern)
    _configure(Path(directory))
    print(f"TAP version 13\n1..{len(names)}")
    for number, name in enumerate(names, 1):
        passed = _passes_in_child(unittest.defaultTestLoader.loadTestsFromName(f"tests.{name}"))
        print(f"{'ok' if passed else 'not ok'} {number} {name}")


if __name__ == "__main__":
    main()
