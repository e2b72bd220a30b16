# SPDX-License-Identifier: GPL-2.0
"""Each case of rdma-core that is no other vendor's is either run, or excluded with a reason."""

import fnmatch
import subprocess
import sys
from pathlib import Path

import pytest
from run_listed import read_list
from suite.programs import unpack_rdma_core

LISTS = Path(__file__).parents[1] / "rdma-core"
# For each device: the lists of cases that must pass, that of the others, and foreign vendors.
DEVICES = {
    "pvrdma": (
        ["passing.list", "rust-driver.list", "rust-provider.list"],
        "excluded.list",
        ("test_mlx5_", "test_efa"),
    ),
    "efa": (["efa/passing.list"], "efa/excluded.list", ("test_mlx5_",)),
}


def exclusions(name):
    return dict(line.split(maxsplit=1) for line in read_list(LISTS / name))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rdma-core") / "tests"
    unpack_rdma_core(Path("/"), directory)
    line = [sys.executable, directory / "run_tests.py", "--list-tests"]
    lines = subprocess.run(line, stdout=subprocess.PIPE, text=True, check=False).stdout.split()
    return {line.removeprefix("tests.") for line in lines if line.startswith("tests.")}


@pytest.mark.parametrize("device", DEVICES)
def test_each_case_is_in_exactly_one_list(cases, device):
    passing, excluded, vendors = DEVICES[device]
    others = {name for pattern in exclusions(excluded) for name in fnmatch.filter(cases, pattern)}
    wanted = [name for name in cases - others if not name.startswith(vendors)]
    assert sorted(name for path in passing for name in read_list(LISTS / path)) == sorted(wanted)


@pytest.mark.parametrize("device", DEVICES)
def test_each_exclusion_names_a_case(cases, device):
    patterns = exclusions(DEVICES[device][1])
    assert [pattern for pattern in patterns if not fnmatch.filter(cases, pattern)] == []
