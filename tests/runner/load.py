# SPDX-License-Identifier: GPL-2.0
"""Suites that have to share every core of the host."""

import contextlib
import os
from dataclasses import replace

from rdma_vm import process

from .suite import Context, Steps, Suite


def on_busy_host(suite: Suite) -> Suite:
    """Returns `suite` with one endless loop for each core beside it."""

    def steps(context: Context) -> Steps:
        with contextlib.ExitStack() as stack, open(os.devnull, "wb") as nowhere:
            for _ in os.sched_getaffinity(0):
                stack.enter_context(process.child(["sh", "-c", "while :; do :; done"], nowhere))
            return (yield from suite.steps(context))

    return replace(suite, steps=steps)
