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
# Slow, and seldom broken. `make soak` runs these, and `make test` only if it is given SUITE.
RARE = (
    *("canary-leak/*", "canary-sleep-in-atomic/*", "canary-unmapped-dma/*"),
    *("efa-hardware/*", "efa-version-*/*", "efa-wire-c/*"),
    *("debug-smp/*", "c-consumer/*", "rxe-consumer/*", "esxi-c/*", "esxi-*-consumer/*"),
    *("version-17-consumer/*", "version-18/*", "version-19/*"),
    *(
        f"rdma-vm/test_{module}/test_{test}*"
        for module, tests in {
            "archive": ("",),
            "checkout": ("debug_kernel", "edit_is_built"),
            "contract": ("agent", "crash*share", "full", "runs_at_once_end", "stalled", "timeout"),
            "kdir": ("make_modules_install",),
            "kernels": ("module_that_needs_kunit", "options_that_kconfig"),
            "make": ("rust_analyzer",),
            "module_failures": ("each_probe", "gccs", "missing", "panic", "refused", "rustcs"),
            "own_kernel": ("built_kernel",),
            "own_module": ("gdb",),
            "own_root": ("our_provider_is_refused", "root_whose", "root_with", "tiny_root"),
            "plugin": ("sample_suite",),
            "shares": ("reboot", "sqlite", "three_machines"),
            "topologies": ("capture", "peer_serves*rxe-pvrdma", "peers_line", "three_guests"),
            "udev": ("udev",),
        }.items()
        for test in tests
    ),
)
# These start before the others, so that the last jobs end together.
LONGEST = ("lint", "emulator", "wire-pvrdma", "debug", "leaks", "addressing")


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

    def is_among(patterns):
        return any(fnmatch.fnmatch(f"{suite}/{name}", it) for it in patterns)

    tier = prefix if (prefix := suite.partition("-")[0]) in ("soak", "dist") else "test"
    if options.tier == "check" and is_among(QUICK):
        tier = "check"
    elif (options.tier == "soak" or not options.suite) and is_among(RARE):
        tier = "soak"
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
