# SPDX-License-Identifier: GPL-2.0
"""rdma-vm: boots a cluster, runs one command in it and judges how that ended."""

from typing import NoReturn

from rdma_vm.arguments import parse
from rdma_vm.errors import GuestError, HangError
from rdma_vm.messages import say
from rdma_vm.vm.cluster import Cluster

from . import entry
from .run import TIMED_OUT, Run


def main(argv: list[str]) -> int:
    """Returns the exit status."""
    options = parse(argv)
    run = Run(cluster := Cluster(options), options)
    problems: tuple[str, ...] = ()
    try:
        with run.tracing(), cluster:
            status = run.command()
    except GuestError as error:
        problems = error.args
        status = TIMED_OUT if isinstance(error, HangError) else entry.FAILED
    peer_status = run.judge_peer()
    for problem in problems:
        say(problem)
    return status or peer_status


def script() -> NoReturn:
    """The command that pip installs."""
    entry.run(main)
