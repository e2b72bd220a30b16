# SPDX-License-Identifier: GPL-2.0
"""A broken run must never be taken for a good one."""

import io
import sys

import pytest
from suite import results
from suite.results import Ended

sys.path.append("/linux/tools/testing/kunit")
import kunit_parser
import kunit_printer


def outcomes(cases):
    return [(case.name, case.status.value) for case in cases]


def test_tap_has_three_outcomes():
    cases = results.from_tap("ok 1 a # 3 s\n# why\nnot ok 2 - b c\nok 3 d # SKIP no way\n1..3\n")
    assert outcomes(cases) == [("a", "passed"), ("b c", "failed"), ("d", "skipped")]
    assert [case.detail for case in cases] == ["", "why", "no way"]


@pytest.mark.parametrize("text", ["", "ok 1 a", "1..2\nok 1 a", "1..1\nok 1 a\nBail out! x"])
def test_unfinished_tap_fails(text):
    assert outcomes(results.from_tap(text))[-1] == ("(incomplete)", "failed")


def test_cargo_has_three_outcomes():
    text = "test a ... ok\ntest b ... FAILED\ntest c ... ignored, why\ntest result: ok. 1 passed"
    assert outcomes(results.from_cargo(text)) == [
        ("a", "passed"),
        ("b", "failed"),
        ("c", "skipped"),
    ]


def test_junit_errors_fail(tmp_path):
    report = tmp_path / "report.xml"
    report.write_text(
        '<s><testcase classname="x.m" name="a"/><testcase classname="m" name="b"><error/>'
        '</testcase><testcase classname="m" name="c"><skipped/></testcase></s>'
    )
    expected = [("m/a", "passed"), ("m/b", "failed"), ("m/c", "skipped")]
    assert outcomes(results.from_junit(report)) == expected


def ktap(*lines):
    silent = kunit_printer.Printer(output=io.StringIO())
    return outcomes(results.from_kunit(kunit_parser.parse_run_tests(lines, silent)))


SUITE_OF_TWO = ("KTAP version 1", "1..1", "  KTAP version 1", "  # Subtest: s", "  1..2")


def test_ktap_counts_cases():
    cases = ktap(*SUITE_OF_TWO, "  ok 1 a", "  not ok 2 b", "not ok 1 s")
    assert cases == [("s/a", "passed"), ("s/b", "failed")]


@pytest.mark.parametrize("lines", [(), (*SUITE_OF_TWO, "  ok 1 a"), ("KTAP version 1", "1..0")])
def test_unfinished_ktap_fails(lines):
    assert ktap(*lines)[-1][1] == "failed"


@pytest.mark.parametrize("status", [1, 124, 125, -9])
def test_a_bad_exit_fails_though_every_case_passed(status):
    cases = Ended(status, "").explain(results.from_tap("1..1\nok 1 a"))
    assert outcomes(cases) == [("a", "passed"), ("(exit)", "failed")]
