# SPDX-License-Identifier: GPL-2.0
"""Gives the kernel's messages the names, files and lines that the user knows."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from rdma_vm.provision import debian_kernel, sandbox
from rdma_vm.provision.parts import Parts

from . import loader

# The padding before a function is named after it.
_RUST_SYMBOL = re.compile(r"(?:\b|(?<=__pfx_))_R[A-Z]\w+", re.ASCII)
_TREES = "|".join((sandbox.CHECKOUT, sandbox.KERNEL_SOURCE, debian_kernel.MADE_AT))
# Kbuild has already taken the directory off some of the user's files.
_PATH = re.compile(
    rf"(?<=[ (])(?:(?:{_TREES})/|(?:{sandbox.MODULE}/)?(?P<file>\w[\w./+-]*\.\w+)(?=:\d))"
)
_MODULE_OF_FRAME = re.compile(r"[ \[](\w+)\]?$", re.MULTILINE)


def with_lines(parts: Parts, text: str) -> str:
    """Gives the frames of a stack trace their files and lines. It takes debugging information."""
    kernel = parts.kernel
    builds = (kernel.build, *parts.modules.builds)
    read = kernel.mounts | {f"/modules/{i}": build for i, build in enumerate(builds)}
    script = f"{sandbox.KERNEL_SOURCE}/scripts/decode_stacktrace.sh"
    argv = ["env", *kernel.make_args, script, f"{sandbox.KERNEL_BUILD}/vmlinux"]
    decoded = subprocess.run(
        sandbox.command(kernel.root, [*argv, sandbox.KERNEL_SOURCE, "/modules"], read=read),
        input=text + "\n",
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    ).stdout
    return decoded.rstrip() or text


def demangled(system: Path, text: str) -> str:
    """Spells out Rust's symbols. The guests' root has binutils, and so a bundle does."""
    if not (symbols := _RUST_SYMBOL.findall(text)):
        return text
    with loader.of(system) as programs:
        names = subprocess.run(
            programs.command("c++filt", "--no-verbose"),
            input="\n".join(symbols),
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
            env={},
            pass_fds=[programs.fd],
        ).stdout.splitlines()
    spelt = dict(zip(symbols, names, strict=False))
    return _RUST_SYMBOL.sub(lambda found: spelt.get(found[0], found[0]), text)


def with_paths(own: Mapping[str, Path], text: str) -> str:
    """Gives files of the modules `own` their paths, and names others from the top of their tree."""

    def locate(found: re.Match[str]) -> str:
        files = {name.replace("-", "_"): source / found["file"] for name, source in own.items()}
        files = {name: file for name, file in files.items() if os.path.isfile(file)}
        # All are built at one place, so only the next frame tells two files of one name apart.
        names = [*_MODULE_OF_FRAME.findall(text, found.end()), *files]
        return next((str(files[name]) for name in names if name in files), found[0])

    return _PATH.sub(lambda found: locate(found) if found["file"] else "", text)


def legible(parts: Parts, text: str) -> str:
    """Does what needs no debugging information."""
    return with_paths(parts.modules.own, demangled(parts.system, text))
