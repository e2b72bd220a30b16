# SPDX-License-Identifier: GPL-2.0
"""Command lines that build external modules."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from rdma_vm.errors import SetupError

from . import sandbox
from .kernel import Kernel


def _forget_other_kernel(kernel: Kernel, output: Path) -> None:
    """Kbuild goes by file times, and would take objects made for a newer kernel as fresh."""
    made_for = output / ".kernel"
    if made_for.exists() and made_for.read_text() != str(kernel.build):
        for stale in output.iterdir():
            if stale.is_dir() and not stale.is_symlink():
                shutil.rmtree(stale)
            elif stale.name not in (".lock", "log"):
                stale.unlink()
    made_for.write_text(str(kernel.build))


class Kbuild:
    """A build for `kernel` into `output`. `inputs` maps places in the sandbox to directories."""

    def __init__(self, kernel: Kernel, output: Path, inputs: Mapping[str, Path]) -> None:
        self._kernel, self._output = kernel, output
        self._read = {**kernel.mounts, **inputs}
        _forget_other_kernel(kernel, output)

    def path(self, place: str) -> str:
        """Returns what the compilers call the directory at `place`."""
        if not self._kernel.by_user:
            return place
        path = str({**self._read, sandbox.OUTPUT: self._output}[place])
        if not re.fullmatch(r"[\w/.+@~-]+", path):
            raise SetupError(
                f"Kbuild cannot work in '{path}'. For a kernel that you built, move it to a path "
                "of letters, digits and the signs / . + @ ~ - _ alone."
            )
        return path

    def command(self, place: str, arguments: Sequence[str]) -> list[str]:
        """Returns the command line that builds the modules at `place`."""
        make = ["make", "-C", self.path(sandbox.KERNEL_BUILD), sandbox.jobs()]
        # Two compilers would otherwise mix the lines of their errors.
        make += ["--output-sync"]
        make += [f"M={self.path(place)}", f"MO={self.path(sandbox.OUTPUT)}"]
        make += [*self._kernel.make_args, *arguments, "modules"]
        if self._kernel.by_user:
            return make
        write = {sandbox.OUTPUT: self._output}
        return sandbox.command(self._kernel.root, make, read=self._read, write=write)


def built(output: Path) -> list[Path]:
    """Returns the modules that Kbuild made in `output`, in the order that they were named."""
    objects = (output / "modules.order").read_text().split()
    return [(output / name).with_suffix(".ko") for name in objects]
