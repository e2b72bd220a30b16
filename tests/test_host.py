# SPDX-License-Identifier: GPL-2.0
"""The suites that boot nothing."""

import re

import pytest
from suite import results
from suite.cases import IN_ROOT

FUZZ_TARGETS = ("registers", "commands", "rings", "packets", "efa")
FUZZ_SECONDS = 600


@pytest.mark.suite("lint")
def test_linters(cases):
    cases.run_tap("scripts/lint")
    cases.finish()


@pytest.mark.suite("rust-api")
def test_abstractions(cases):
    cases.run_tap("tests/rust-api/run")
    cases.finish()


@pytest.mark.suite("emulator")
def test_emulator(cases):
    test = ["test", "--manifest-path=tools/rdma-emu/Cargo.toml", "--locked", "--workspace"]
    ended = cases.run(IN_ROOT, "cargo", *test, "--no-fail-fast", "--", cases.only)
    cases.report(ended.explain(results.from_cargo(ended.output)))
    cases.finish()


@pytest.mark.suite("harness")
def test_harness(cases):
    cases.run_pytest_in_root("harness")
    cases.finish()


@pytest.mark.parametrize(
    "target", [pytest.param(it, marks=pytest.mark.suite(f"soak-fuzz-{it}")) for it in FUZZ_TARGETS]
)
def test_fuzzing(cases, target):
    def survives():
        ended = cases.run(IN_ROOT, "tools/rdma-emu/fuzz/run", target, str(FUZZ_SECONDS))
        wanted = r"^(?:stat::)?((?:number_of_executed_units|peak_rss_mb|lines covered):) +(.*)"
        figures = re.findall(wanted, ended.output, re.MULTILINE)
        (cases.directory / "figures").write_text("".join(f"{a} {b}\n" for a, b in figures))
        assert ended.status == 0

    cases.check("survives", survives)
    cases.finish()
