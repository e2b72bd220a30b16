# SPDX-License-Identifier: GPL-2.0
"""scripts/graft: brings a kernel tree up to date with the checkout, and harms nothing else."""

import argparse
import contextlib
import hashlib
import os
import re
import shutil
from pathlib import Path

from rdma_vm.errors import SetupError
from rdma_vm.messages import call_myself, say
from rdma_vm.provision import source

from . import graft_layout

# What the last run wrote, as sha256sum prints it. Only such files are replaced or removed.
RECORD = graft_layout.ABSTRACTIONS / ".grafted"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _content(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return None


def _check_series(tree: Path) -> None:
    remedy = f"Name the top of a Linux {source.SERIES} source tree."
    if not (series := source.series_of(tree)):
        raise SetupError(f"{tree} does not hold the source of Linux. {remedy}")
    if series != source.SERIES:
        raise SetupError(f"{tree} holds Linux {series}, which is not supported. {remedy}")


def _read_record(tree: Path) -> dict[Path, str]:
    recorded = {}
    for line in os.fsdecode(_content(tree / RECORD) or b"").splitlines():
        found = re.fullmatch(r"([0-9a-f]{64})  (\w[^\0]*)", line)
        if not found or ".." in Path(found[2]).parts:
            raise SetupError(f"{tree / RECORD} is damaged. Delete it, and try again.")
        recorded[Path(found[2])] = found[1]
    return recorded


def _record(files: dict[Path, bytes]) -> bytes:
    return os.fsencode("".join(f"{_digest(files[name])}  {name}\n" for name in sorted(files)))


def _hooked(tree: Path, hook: graft_layout.Hook) -> bytes:
    """Returns one of the kernel's own files with our line in it."""
    file = tree / hook.file
    if not file.is_file():
        raise SetupError(f"{file} is missing. Name the whole source of Linux, not its headers.")
    lines = file.read_bytes().split(b"\n")
    if hook.line.encode() not in lines:
        words = [line.split() for line in lines]
        if (anchor := hook.after.encode().split()) not in words:
            raise SetupError(
                f"{file} lacks the line '{hook.after}' of Linux {source.SERIES}. "
                f"Restore that, or add the line '{hook.line}' yourself."
            )
        lines.insert(words.index(anchor) + 1, hook.line.encode())
    return b"\n".join(lines)


def _is_foreign(file: Path, recorded: str | None, wanted: bytes | None) -> bool:
    """Tells whether replacing or removing `file` would lose someone's work."""
    if file.is_symlink() or (file.exists() and not file.is_file()):
        return True
    content = _content(file)
    return content is not None and content != wanted and _digest(content) != recorded


def _plan(tree: Path) -> dict[Path, bytes | None]:
    """Returns each file that must change, with its new content, or None if it must go."""
    files = graft_layout.files()
    recorded = _read_record(tree)
    wanted = {name: files.get(name) for name in sorted(files.keys() | recorded.keys())}
    if foreign := [
        name for name in wanted if _is_foreign(tree / name, recorded.get(name), wanted[name])
    ]:
        listed = "".join(f"\n  {name}" for name in foreign)
        raise SetupError(
            f"these files in {tree} were edited there, or never came from graft:{listed}\n"
            "Nothing was changed. Move them out of the way, and try again."
        )
    # The record follows the files, so that a run that is cut short can be repeated.
    wanted[RECORD] = _record(files)
    wanted |= {hook.file: _hooked(tree, hook) for hook in graft_layout.HOOKS}
    return {name: new for name, new in wanted.items() if _content(tree / name) != new}


def _write(file: Path, content: bytes) -> None:
    """Replaces `file` in one step, which also spares a tree that shares it by a hard link."""
    file.parent.mkdir(parents=True, exist_ok=True)
    new = file.with_name(f".tmp_graft{os.getpid()}")
    try:
        new.write_bytes(content)
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(file, new)
        new.replace(file)
    finally:
        new.unlink(missing_ok=True)


def _remove(file: Path) -> None:
    file.unlink()
    with contextlib.suppress(OSError):
        os.removedirs(file.parent)


def main(argv: list[str]) -> int:
    """Grafts the checkout into the tree that `argv` names."""
    call_myself("graft")
    parser = argparse.ArgumentParser(
        prog="graft",
        description="Add the Rust RDMA abstractions and drivers, with their headers and "
        f"documentation, to a Linux {source.SERIES} source tree.",
        epilog="Run it again to update the tree. If that would lose a file that was edited in "
        "the tree, it changes nothing and names the file.",
    )
    parser.add_argument("tree", type=Path, metavar="KERNEL_TREE", help="the top of the source")
    tree = parser.parse_args(argv).tree
    _check_series(tree)
    changes = _plan(tree)
    for name, content in changes.items():
        try:
            if content is None:
                _remove(tree / name)
            else:
                _write(tree / name, content)
        except OSError as error:
            raise SetupError(
                f"cannot change {tree / name}: {error.strerror}. Mend that, and try again."
            ) from error

    if changes:
        removed = sum(content is None for content in changes.values())
        say(f"files in {tree}: {len(changes) - removed} written, {removed} removed")
        say("the options are CONFIG_RUST_RDMA and the drivers under it, in 'InfiniBand support'")
    else:
        say(f"{tree} is up to date")
    return 0
