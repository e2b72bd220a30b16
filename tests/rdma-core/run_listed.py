# SPDX-License-Identifier: GPL-2.0
"""Runs listed cases of rdma-core's tests, and prints TAP. A case that skips has failed.

Usage: run_listed.py [--all-draws] DIRECTORY LIST... PATTERN, where DIRECTORY holds their package
`tests`. With the option, the cases that draw the attributes of a QP run with several seeds.
"""

import fnmatch
import gc
import importlib
import os
import random
import signal
import sys
import time
import types
import unittest
from pathlib import Path

_PATIENCE_SECONDS = 120
_DRAWING = "test_qp.*"
# Among them they draw each pair of sq_sig_all and a mask with or without creation flags.
_SEEDS = (0, 1, 2, 3)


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
    # This loads the providers, which each case's process would otherwise do for itself.
    importlib.import_module("pyverbs.device").get_device_list()


def _passes(case: unittest.TestCase, seed: int) -> bool:
    signal.alarm(_PATIENCE_SECONDS)
    random.seed(seed)
    result = unittest.TestResult()
    case.run(result)
    for _, why in result.errors + result.failures + result.skipped:
        print(f"with seed {seed}: {why}")
    return result.testsRun == 1 and result.wasSuccessful() and not result.skipped


def _passes_in_child(case: unittest.TestCase, seeds: tuple[int, ...]) -> bool:
    """Keeps a crash, and objects that a case leaves behind, from the next case."""
    sys.stdout.flush()
    # A collection in the child would write to every object, and so copy every page.
    gc.freeze()
    child = os.fork()
    if not child:
        passed = all(_passes(case, seed) for seed in seeds)
        sys.stdout.flush()
        os._exit(not passed)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        print(signal.strsignal(-status))
    return status == 0


def main() -> None:
    """Runs the cases that the command line selects."""
    all_draws = sys.argv[1] == "--all-draws"
    directory, *lists, pattern = sys.argv[1 + all_draws :]
    names = fnmatch.filter([name for path in lists for name in read_list(Path(path))], pattern)
    _configure(Path(directory))
    print(f"TAP version 13\n1..{len(names)}")
    for number, name in enumerate(names, 1):
        module, suite, method = name.split(".")
        case = getattr(importlib.import_module(f"tests.{module}"), suite)(method)
        seeds = _SEEDS if all_draws and fnmatch.fnmatch(name, _DRAWING) else _SEEDS[:1]
        began = time.monotonic()
        passed = _passes_in_child(case, seeds)
        print(f"{'ok' if passed else 'not ok'} {number} {name} # {time.monotonic() - began:.1f} s")


if __name__ == "__main__":
    main()
