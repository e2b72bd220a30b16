# SPDX-License-Identifier: GPL-2.0
"""The drivers on a kernel that checks the type of each indirect call."""

from functools import partial
from pathlib import Path

import pytest
from suite.boot import MAIN, Boot
from suite.cases import Cases

from rdma_vm import GuestError

cfi = partial(Boot, kernel="debug", fragment=Path(__file__).with_name("cfi.config"))


def each(*boots):
    return pytest.mark.parametrize("boot", boots, ids=lambda boot: boot.name)


@pytest.fixture
def cases(request, subtests, boot):
    """The boots are one suite, and each keeps its own logs."""
    return Cases(f"dist-cfi/{boot.name}", request.config.option.case, subtests)


@each(
    cfi("pvrdma", "one-provider cfi kunit verbs smoke consumer unload"),
    cfi("efa", "one-provider cfi efa-kunit efa-verbs unload", device="efa"),
)
def test_driver(cases, boot):
    boot.run(cases)


@each(cfi("canary", "canary", "none", append="rdma_canary.fault=mistyped-call"))
def test_mistyped_call_is_fatal(cases, boot):
    def reported():
        report = r"(?s)CFI failure at canary_mistyped_call.*target: canary_callee.*Oops: "
        with pytest.raises(GuestError, match=report), boot.booted(cases.directory) as guest:
            guest.run([MAIN, boot.groups])

    cases.check("reported", reported)
    cases.finish()
