# SPDX-License-Identifier: GPL-2.0
"""Choosing suites and cases. See Documentation/testing.rst."""

import fnmatch

import pytest
from suite.cases import Cases

# What `make check` runs: shell patterns for SUITE/TEST.
QUICK = (
    *("lint/*", "harness/*", "emulator/*", "rust-api/*", "rust/*", "efa-rust/*", "wire-faults/*"),
    *("rdma-vm/test_cluster/*", "rdma-vm/test_options/*", "rdma-vm/test_report/*"),
)
# These start before the others, so that the last jobs end together.
LONGEST = ("lint", "emulator", "debug-smp", "wire-pvrdma", "debug", "leaks", "addressing")


def pytest_addoption(parser):
    parser.addoption("--tier", choices=("check", "test", "soak", "dist"), default="test")
    parser.addoption("--suite", default="", help="only the suites that this shell pattern matches")
    parser.addoption("--case", default="", help="only the cases with this in their name")


def suite_of(item):
    if mark := item.get_closest_marker("suite"):
        return mark.args[0]
    if item.path.parent.name == "dist":
        return item.path.stem.replace("test_", "dist-")
    return {"launcher": "rdma-vm"}.get(item.path.parent.name, item.path.parent.name)


def is_wanted(item, options):
    suite, name = suite_of(item), f"{item.path.stem}/{item.name}"
    tier = prefix if (prefix := suite.partition("-")[0]) in ("soak", "dist") else "test"
    if options.tier == "check" and any(fnmatch.fnmatch(f"{suite}/{name}", it) for it in QUICK):
        tier = "check"
    # A test that has cases of its own picks among them itself.
    named = options.case in name or "cases" in item.fixturenames
    return tier == options.tier and fnmatch.fnmatch(suite, options.suite or "*") and named


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    wanted = [item for item in items if is_wanted(item, config.option)]
    config.hook.pytest_deselected(items=[item for item in items if item not in wanted])
    items[:] = sorted(wanted, key=lambda item: (*LONGEST, suite_of(item)).index(suite_of(item)))
    for item in items:
        # A module's tests share their guests, and a suite's its directory.
        group = suite_of(item) if "cases" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{group}"))


def pytest_sessionfinish(session, exitstatus):
    """A run in which every test was skipped has shown nothing."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    leads = not (hasattr(session.config, "workerinput") or session.config.option.collectonly)
    harmless = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    if leads and harmless and not reporter.stats.get("passed"):
        reporter.write_line("\nNothing ran. Documentation/testing.rst names the suites.")
        session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED


@pytest.fixture
def cases(request, subtests):
    """Reports the cases of a program, or of a guest, as subtests."""
    return Cases(suite_of(request.node), request.config.option.case, subtests)
