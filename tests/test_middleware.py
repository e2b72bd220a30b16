# SPDX-License-Identifier: GPL-2.0
"""Middleware between two guests, on our device and provider, and on Soft-RoCE."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from middleware import table
from middleware.pair import Pair
from middleware.table import PACKAGES
from suite import programs
from support import call

from rdma_vm.provision import checkout, root

BUILDS = {
    "allreduce": "mpicc samples/mpi/allreduce.c",
    "window": "mpicc samples/mpi/window.c",
    "known_device.so": "cc -shared -fPIC tests/middleware/known_device.c",
}
# These need none of those programs, and of the packages only UCX.
QUICK = (
    *("ucx/rc-zcopy/get", "ucx/ud/short", "ucx/defaults", "libfabric/reliable/rdm", "mckey"),
    *("perftest/write/bw-UC", "perftest/send/lat-XRC", "perftest/cm-send/bw-UD"),
)


def run(cases, rows, devices, packages, **options):
    """The devices run side by side, as the tools spend much of their time asleep."""
    with ThreadPoolExecutor() as threads, contextlib.ExitStack() as clusters:
        jobs = []
        for device in devices:
            if wanted := [row for row in rows if cases.only in f"{device}/{row.name}"]:
                pair = Pair(device, packages, cases.directory, **options)
                clusters.enter_context(pair.cluster)
                jobs.append(threads.submit(list, map(pair.run, wanted)))
        for job in jobs:
            cases.report(job.result())
    cases.finish()


@pytest.mark.suite("middleware")
def test_some_on_our_device(cases):
    by_name = {row.name: row for row in table.CASES}
    run(cases, [by_name[name] for name in QUICK], ["pvrdma"], programs.PACKAGES)


def build(cases):
    for name, line in BUILDS.items():
        output = checkout.in_sandbox(cases.directory / name)
        built = call(*checkout.command(root.guest(PACKAGES), [*line.split(), "-o", output]))
        assert built.returncode == 0, built.err


@pytest.mark.suite("soak-middleware")
def test_all_on_both_devices(cases):
    build(cases)
    run(cases, table.CASES, ["pvrdma", "rxe"], PACKAGES)


@pytest.mark.suite("soak-sanitized-middleware")
def test_all_under_the_sanitizer(cases):
    build(cases)
    # perftest's tools share their code, so one of each operation will do.
    rows = [it for it in table.CASES if "perftest/" not in it.name or it.name.endswith("/bw-RC")]
    # With the sanitizer's delays, mckey loses the race that it loses on Soft-RoCE.
    rows = [it.for_rxe() if it.name == "mckey" else it for it in rows]
    run(cases, rows, ["pvrdma"], PACKAGES, sanitize=True)


@pytest.mark.suite("middleware")
def test_manual_has_the_table():
    manual = (checkout.TOP / "Documentation/middleware.rst").read_text()
    assert f"{table.for_manual()}\n" in manual, "tests/middleware/table.py prints the present one"
