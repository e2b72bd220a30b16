# SPDX-License-Identifier: GPL-2.0
"""The fixture `rdma_cluster`, and the mark of that name which gives a module's options."""

import contextlib
import os
import tempfile
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from .errors import GuestError, MisuseError
from .vm.cluster import Cluster

_NAME = "rdma_cluster"


@dataclass
class _Shared:
    """The cluster of the module that is running."""

    cluster: Cluster
    logs: Path | str | None
    # A test was failed for its problems, so the next needs it booted again.
    blamed: bool = False

    def boot(self) -> None:
        options = self.cluster._options
        if self.logs:
            # Each boot gets a directory of its own, so that the logs of a failure stay.
            os.makedirs(self.logs, exist_ok=True)
            options.logs = Path(tempfile.mkdtemp(prefix="cluster-", dir=self.logs))
        self.cluster.__enter__()
        self.blamed = False

    def stop(self) -> None:
        with contextlib.suppress(*[GuestError] * self.blamed):
            self.cluster.__exit__(None, None, None)


_SHARED = pytest.StashKey[_Shared]()


def pytest_configure(config: pytest.Config) -> None:
    """Makes the mark known."""
    config.addinivalue_line("markers", f"{_NAME}(**options): a module's options for its Cluster")


@pytest.fixture(scope="module")
def rdma_cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """Running guests, which the tests of a module share."""
    mark = request.node.get_closest_marker(_NAME)
    cluster = Cluster(**mark.kwargs if mark else {})
    shared = _Shared(cluster, cluster._options.logs or os.environ.get("RDMA_VM_LOGS"))
    shared.boot()
    request.config.stash[_SHARED] = shared
    yield cluster
    del request.config.stash[_SHARED]
    shared.stop()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """Keeps the damage that one test did from failing the next."""
    module = item.getparent(pytest.Module)
    if any(node is not module for node, _ in item.iter_markers_with_node(_NAME)):
        pytest.fail(f"a module shares its guests, so put {_NAME} in its pytestmark", pytrace=False)
    if (shared := item.config.stash.get(_SHARED, None)) and (
        shared.blamed or shared.cluster._watch.halted
    ):
        shared.stop()
        shared.boot()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Fails the phase of a test in which the cluster finds fault, and explains each failure."""
    outcome = yield
    report = outcome.get_result()
    if not (shared := item.config.stash.get(_SHARED, None)):
        return
    try:
        if not shared.blamed:
            shared.cluster.check()
    except GuestError as error:
        shared.blamed = not isinstance(error, MisuseError)
        if report.failed:
            report.sections.append(("rdma-vm found", str(error)))
        else:
            report.outcome, report.longrepr = "failed", str(error)
            # With this, pytest would not count the failure.
            vars(report).pop("wasxfail", None)
    lines = [*shared.cluster.explanations(), f"The guests' logs are in {shared.cluster.logs}"]
    if report.failed:
        report.sections.append(("rdma-vm", "\n".join(lines)))
