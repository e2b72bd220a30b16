# SPDX-License-Identifier: GPL-2.0
"""What the checks of `make distcheck` share."""

import shutil
import tempfile
from pathlib import Path

import pytest
from support import call, make

from rdma_vm.provision import checkout


@pytest.fixture
def work():
    """A directory that is removed at once, unlike pytest's, as checks fill it with gigabytes."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        path = Path(name).resolve()
        yield path
        for home in path.glob("*/lib/rust-rdma"):
            shutil.rmtree(checkout.installed_build(home), True)


@pytest.fixture
def unpacked(work):
    """The source archive, unpacked in a path with a space."""
    (work / "my source").mkdir()
    assert call("tar", "-xf", make("dist").out.strip(), "-C", work / "my source").returncode == 0
    return next((work / "my source").iterdir())
