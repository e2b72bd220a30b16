# SPDX-License-Identifier: GPL-2.0
"""Each vendor-neutral case of rdma-core is either run, or excluded with a reason."""

import fnmatch
import subprocess
import sys
from pathlib import Path

import pytest
from run_listed import read_list
from runner.guest import unpack_rdma_core

LISTS = Path(__file__).parents[2] / "rdma-core"
VENDORS = ("test_mlx5_", "test_efa")
PASSING = read_list(LISTS / "passing.list") + read_list(LISTS / "rust-only.list")
EXCLUDED = dict(line.split(maxsplit=1) for line in read_list(LISTS / "excluded.list"))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rdma-core") / "tests"
    unpack_rdma_core(Path("/"), directory)
    line = [sys.executable, directory / "run_tests.py", "--list-tests"]
    lines = subprocess.run(line, stdout=subprocess.PIPE, text=True, check=False).stdout.split()
    names = {line.removeprefix("tests.") for line in lines if line.startswith("tests.")}
    return {name for name in names if not name.startswith(VENDORS)}


def test_each_case_is_in_exactly_one_list(cases):
    excluded = {name for pattern in EXCLUDED for name in fnmatch.filter(cases, pattern)}
    assert sorted(PASSING) == sorted(cases - excluded)


def test_each_exclusion_names_a_case(cases):
    assert [pattern for pattern in EXCLUDED if not fnmatch.filter(cases, pattern)] == []
