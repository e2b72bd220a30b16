# SPDX-License-Identifier: GPL-2.0
"""Suites that run on the host."""

from collections.abc import Callable
from pathlib import Path

from rdma_vm.provision import checkout, sandbox

from . import results
from .suite import Context, Steps

IN_ROOT = "scripts/in-root"
_HOST_PYTEST = "tests/launcher/run"
_PYTHON_PATH = "tools/rdma-vm:tests:tests/rdma-core"
_PYTEST_FOUND_NOTHING = 5


def in_sandbox(path: Path) -> str:
    """Returns the name that the root's tools have for a path in the checkout."""
    return str(sandbox.CHECKOUT / path.relative_to(checkout.TOP))


def tap(*argv: str) -> Callable[[Context], Steps]:
    """Returns the steps of a command that prints TAP. It always runs all its cases."""

    def steps(context: Context) -> Steps:
        ended = yield argv
        cases = ended.explain(results.from_tap(ended.output))
        return [c for c in cases if context.only in c.name or c.status is results.Status.FAILED]

    return steps


def cargo(context: Context) -> Steps:
    """Runs the emulator's tests."""
    test = ["test", "--manifest-path=tools/rdma-emu/Cargo.toml", "--locked", "--workspace"]
    ended = yield [IN_ROOT, "--linux", "cargo", *test, "--no-fail-fast", "--", context.only]
    return ended.explain(results.from_cargo(ended.output))


def _pytest(context: Context, argv: list[str], place: Callable[[Path], str]) -> Steps:
    report = context.directory / "pytest.xml"
    ended = yield [*argv, "-p", "no:cacheprovider", "--tb=short", f"--junitxml={place(report)}"]
    if context.only and ended.status == _PYTEST_FOUND_NOTHING:
        return []
    return ended.explain(results.from_junit(report) if report.exists() else [])


def _keyword(context: Context) -> list[str]:
    return ["-k", context.only.rpartition("/")[2]]


def pytest_on_host(path: str) -> Callable[[Context], Steps]:
    """Returns the steps of tests that call the scripts as a user would."""
    return lambda context: _pytest(context, [_HOST_PYTEST, path, *_keyword(context)], str)


def pytest_in_root(context: Context, *paths: str) -> Steps:
    """Runs tests in tests with the root's pytest. RESULTS names their directory."""
    env = [f"RESULTS={in_sandbox(context.directory)}", f"PYTHONPATH={_PYTHON_PATH}"]
    argv = [IN_ROOT, "--linux", "env", *env, "pytest", *_keyword(context)]
    return _pytest(context, argv + [f"tests/{path}" for path in paths], in_sandbox)
