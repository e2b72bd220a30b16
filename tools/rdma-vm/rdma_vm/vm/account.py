# SPDX-License-Identifier: GPL-2.0
"""As whom, where and with which variables commands run."""

import contextlib
import os
from pathlib import Path

from rdma_vm.options import Options

from .role import roles

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/run/rdma-vm/bin"
_FIRST_USER = 1000


def ids(options: Options) -> list[int]:
    """Returns the user, the group and the further groups, or nothing for root."""
    if not options.user:
        return []
    if os.getuid():
        return [os.getuid(), os.getgid(), *os.getgroups()]
    return [int(os.environ.get(name, "0")) or _FIRST_USER for name in ("SUDO_UID", "SUDO_GID")]


def home(options: Options) -> dict[str, str]:
    """Returns the variables that name the user."""
    name, directory = ("user", "/home/user") if options.user else ("root", "/root")
    return {"HOME": directory, "USER": name}


def environment(options: Options) -> dict[str, str]:
    """Returns the variables that are the same for every user, before --env."""
    hosts = ",".join(role.name for role in roles(options))
    # Open MPI otherwise refuses to start, in what is a throwaway machine.
    consent = dict.fromkeys(("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"), "1")
    term = os.environ.get("TERM", "dumb")
    return {"PATH": PATH, "LANG": "C.UTF-8", "TERM": term, "RDMA_VM_HOSTS": hosts, **consent}


def directory(options: Options) -> str:
    """Returns the caller's directory if that is shared, and otherwise the user's home."""
    with contextlib.suppress(FileNotFoundError):
        if any(Path.cwd().is_relative_to(share.path) for share in options.shares):
            return str(Path.cwd())
    return home(options)["HOME"]
