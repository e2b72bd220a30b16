# SPDX-License-Identifier: GPL-2.0
"""rdma-vm: boots a cluster, runs one command in it and judges how that ended."""

from typing import NoReturn

from rdma_vm.arguments import parse
from rdma_vm.errors import GuestError, HangError, MisuseError
from rdma_vm.messages import say
from rdma_vm.vm.cluster import Cluster

from . import entry
from .run import TIMED_OUT, Run

_MISUSE = 123


def main(argv: list[str]) -> int:
    """Returns the exit status."""
    options = parse(argv)
    run = Run(cluster := Cluster(options), options)
    problems: tuple[str, ...] = ()
    status = verdict = 0
    try:
        with run.tracing(), cluster:
            status = run.command()
    except GuestError as error:
        problems = error.args
        verdict = {HangError: TIMED_OUT, MisuseError: _MISUSE}.get(type(error), entry.FAILED)
    peer_status = run.judge_peer()
    for line in (*(cluster.explanations() if status or peer_status else ()), *problems):
        say(line)
    return verdict or status or peer_status


def script() -> NoReturn:
    """The command that pip installs."""
    entry.run(main)
