# SPDX-License-Identifier: GPL-2.0
"""What gdb needs to attach to a guest's kernel."""

import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from rdma_vm.messages import say
from rdma_vm.provision import checkout, kbuild
from rdma_vm.provision.parts import Parts

SOCKET = "gdb.socket"


def invite(directory: Path, parts: Parts, module_sources: Sequence[Path]) -> None:
    """Fills `directory`, which has the socket, with all that the script names, and says so."""
    kernel = parts.kernel
    links = {"vmlinux": kernel.build / "vmlinux", "linux": kernel.source, "src": checkout.TOP}
    links["usr"] = kernel.root / "usr"
    links |= {f"module-{i}": source for i, source in enumerate(module_sources)}
    for build in (kernel.build, *parts.modules.builds):
        links |= {file.name.replace("-", "_"): file for file in kbuild.built(build)}
    for name, target in links.items():
        (directory / name).symlink_to(target)
    shutil.copy(checkout.CONFIG / "gdbinit", directory)
    say(f"waiting for: {shlex.join(['gdb', '-cd', str(directory), '-x', 'gdbinit'])}")
