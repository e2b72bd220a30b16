# SPDX-License-Identifier: GPL-2.0
"""The initramfs, which tells one guest what to be."""

import os
import shlex
import stat
from pathlib import Path

from rdma_vm.options import Options
from rdma_vm.provision import programs
from rdma_vm.provision.parts import Parts

from . import account, qemu
from .role import Role, roles

# Where guest/init leaves these files.
JOB = "/run/rdma-vm"

_GUEST = Path(__file__).resolve().parents[1] / "guest"
_SCRIPTS = ("borrow", "rdma-counters", "rdma-fault")


def _record(inode: int, name: str, mode: int, data: bytes = b"") -> bytes:
    """Returns one member of a cpio archive in the "newc" format."""
    fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
    header = f"070701{''.join(f'{field:08x}' for field in fields)}{name}\0".encode()
    return b"".join(part + bytes(-len(part) % 4) for part in (header, data))


def _settings(parts: Parts, options: Options, role: Role) -> str:
    """Returns the script that guest/init reads."""
    basics = ["configfs", "vmxnet3", "ib_uverbs", "rdma_ucm"]
    basics += ["ib_umad"] if parts.kernel.has("INFINIBAND_USER_MAD") else []
    basics += ["virtio_blk"] if options.disk else []
    # Ranks that choose differently cannot start, so this is for all guests or none.
    suits_ucx = all(it == "rxe" or options.provider_for(it) == "rust" for it in options.devices)
    variables = {
        "device": role.device,
        "driver": options.driver_for(role.device),
        "node": str(role.node),
        "nodes": " ".join(str(each.node) for each in roles(options)),
        "own_modules": " ".join(parts.modules.own),
        "basic_modules": " ".join(basics),
        "own_root": "yes" * bool(options.root),
        "late_cpus": "yes" * qemu.holds_cpus_back(parts.kernel, options),
        "ssh": "yes" * (options.guests > 1),
        "mpi_over_ucx": "yes" * (suits_ucx and not options.root),
        "user": ":".join(map(str, account.ids(options)[:2])),
    }
    if parts.provider:
        variables["provider"] = options.provider
        variables["provider_file"] = f"{JOB}/{parts.provider.plugin.name}"
        variables["provider_release"] = parts.provider.release
    shares = [["share", str(i), str(path)] for i, path in enumerate(options.served)]
    shares += [["also_at", str(it.path), str(at)] for it in options.shares for at in it.aliases]
    lines = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    return "\n".join([*lines, "mount_shares() { :", *map(shlex.join, shares), "}", ""])


def _login(parts: Parts, options: Options) -> str:
    """Returns the script that gives a session of SSH the variables of any other command."""
    settings = account.environment(options) | options.variables
    env = ["env", "--", *(f"{name}={value}" for name, value in settings.items())]
    script = f'"${{SSH_ORIGINAL_COMMAND:-exec {parts.shell}}}"'
    return f"#!{JOB}/busybox sh\nexec {shlex.join(env)} {parts.shell} -c {script}\n"


def build(parts: Parts, options: Options, role: Role) -> bytes:
    """Returns the archive."""
    files = {
        "init": (_GUEST / "init").read_bytes(),
        "busybox": (parts.system / "usr/bin/busybox").read_bytes(),
        "modules.tar": parts.modules.archive.read_bytes(),
        "job/agent": (parts.programs / programs.AGENT).read_bytes(),
        "job/settings": os.fsencode(_settings(parts, options, role)),
        "job/login": os.fsencode(_login(parts, options)),
        **{f"job/{name}": (_GUEST / name).read_bytes() for name in _SCRIPTS},
    }
    if ours := parts.provider:
        library = ours.after_stock if options.provider == "stock" else ours.plugin
        files[f"job/{ours.plugin.name}"] = library.read_bytes()
        files[f"job/{ours.header.name}"] = ours.header.read_bytes()
    members = [("job", stat.S_IFDIR | 0o755, b"")]
    members += [(name, stat.S_IFREG | 0o755, data) for name, data in files.items()]
    members += [("TRAILER!!!", 0, b"")]
    return b"".join(_record(inode, *member) for inode, member in enumerate(members, 1))
