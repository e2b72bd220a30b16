# SPDX-License-Identifier: GPL-2.0
"""The user's own root file system."""

import os
from pathlib import Path

from rdma_vm.errors import SetupError

from . import cache, root, sandbox
from .step import Step

# The caller owns the files, and must be able to serve and to delete them.
_UNPACK = """
    tar -xf /archive --no-same-owner --same-permissions --anchored \\
        --exclude='dev/*' --exclude='./dev/*' --exclude='/dev/*' && status=0 || status=$?
    chmod -R u+rwX,ug-s .
    exit $status
"""
_REMEDY = "--root takes a directory or a tar archive of one, such as 'docker export' writes."


def program(tree: Path, name: str) -> str | None:
    """Returns where a guest finds the program `name`. Links may make sense only in a guest."""
    places = [place for place in ("bin", "usr/bin") if not (tree / place).is_symlink()]
    return next((f"/{at}/{name}" for at in places if os.path.lexists(tree / at / name)), None)


def _check(tree: Path, named: Path) -> Path:
    if not program(tree, "sh"):
        raise SetupError(f"{named} has no /bin/sh. {_REMEDY}")
    return tree


def ensure(named: Path) -> Path:
    """Returns the directory to boot, unpacking it into the cache if need be."""
    if named.is_dir():
        return _check(named, named)
    if not named.is_file():
        raise SetupError(f"{named} is neither a directory nor a file. {_REMEDY}")

    def unpack(path: Path) -> None:
        with cache.whole_or_nothing(path / "tree") as tree:
            read, write = {"/archive": named}, {sandbox.OUTPUT: tree}
            argv = ["sh", "-c", _UNPACK]
            Step(f"unpacking {named}", path / "log").run(
                sandbox.command(root.build(), argv, read=read, write=write, cwd=sandbox.OUTPUT),
                remedies={"": _REMEDY},
            )
            _check(tree, named)

    return cache.entry(f"own-root-{cache.fingerprint([named])}", unpack) / "tree"
