# SPDX-License-Identifier: GPL-2.0
"""The kernel's source: Debian's package, or the user's own tarball or tree."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import cache, network, sandbox
from .errors import SetupError
from .root import MIRROR_REMEDY, sources
from .step import Step, need_space

SERIES = "7.3"

_PACKAGE = f"linux-source-{SERIES}"
_OWN_SOURCE = f"Set RDMA_VM_LINUX or --linux to a Linux {SERIES} tarball or source tree."
_UNTAR = "tar -x --no-same-owner -C tree --strip-components=1"


@dataclass(frozen=True)
class Source:
    """An unpacked kernel tree."""

    tree: Path
    identity: str
    # Changes when the user edits their own tree, which is then built again in place.
    revision: str = ""


def _shell(root: Path, path: Path, script: str, archive: Path | None = None) -> list[str]:
    return sandbox.command(
        root,
        ["bash", "-eo", "pipefail", "-c", script],
        read={"/archive": archive} if archive else {},
        write={sandbox.OUTPUT: path},
        cwd=sandbox.OUTPUT,
        network=archive is None,
    )


def _empty_tree(path: Path) -> None:
    shutil.rmtree(path / "tree", ignore_errors=True)
    need_space(path, 2)
    (path / "tree").mkdir()


def _download(root: Path, path: Path, step: Step) -> None:
    (path / "sources.list").write_text("\n".join(sources()) + "\n")
    # The package gets its place only when it is whole.
    script = f"""
        rm -rf partial; mkdir -p partial /tmp/lists/partial; cd partial
        apt="apt-get -o Dir::State::lists=/tmp/lists -o Dir::Cache=/tmp -o APT::Sandbox::User=root
            -o Dir::Etc::SourceList={sandbox.OUTPUT}/sources.list -o Acquire::Languages=none"
        $apt update --error-on=any
        $apt download '?exact-name({_PACKAGE})'
        mv ./*.deb .. || {{ echo 'No such package'; exit 1; }}
    """
    absent = f"The mirror has no {_PACKAGE}. {_OWN_SOURCE}"
    step.run(
        _shell(root, path, script),
        env=network.apt_environment(),
        remedies={"Failed to fetch": f"{MIRROR_REMEDY} {_OWN_SOURCE}", "": absent},
    )


def _from_debian(root: Path) -> Source:
    def fill(path: Path) -> None:
        _empty_tree(path)
        step = Step(f"fetching Linux {SERIES}", path / "log")
        if not any(path.glob("*.deb")):
            _download(root, path, step)
        member = f"./usr/src/{_PACKAGE}.tar.xz"
        script = f"dpkg --fsys-tarfile /archive | tar -xO {member} | xz -T0 -d | {_UNTAR}"
        step.run(_shell(root, path, script, next(path.glob("*.deb"))))

    path = cache.entry(f"linux-{SERIES}", fill)
    return Source(path / "tree", next(path.glob("*.deb")).name)


def _from_tarball(root: Path, tarball: Path) -> Source:
    def fill(path: Path) -> None:
        _empty_tree(path)
        Step(f"unpacking {tarball}", path / "log").run(
            _shell(root, path, f"{_UNTAR} -f /archive", tarball), remedies={"": _OWN_SOURCE}
        )

    identity = cache.fingerprint([tarball])
    return Source(cache.entry(f"linux-{identity}", fill) / "tree", identity)


def series_of(tree: Path) -> str | None:
    """Returns the version of Linux in `tree`, such as "7.3", if it holds one."""
    makefile = tree / "Makefile"
    text = makefile.read_text(errors="replace") if makefile.is_file() else ""
    found = re.search(r"^VERSION = (\d+)\nPATCHLEVEL = (\d+)$", text, re.MULTILINE)
    return f"{found[1]}.{found[2]}" if found else None


def _check_series(tree: Path, chosen: Path) -> None:
    if not (series := series_of(tree)):
        raise SetupError(f"{chosen} does not hold the source of Linux. {_OWN_SOURCE}")
    if series != SERIES:
        raise SetupError(f"{chosen} holds Linux {series}. {_OWN_SOURCE}")


def ensure(root: Path, own: Path | None = None) -> Source:
    """Returns the source to build guest kernels from, fetching it if need be."""
    if not (name := own or os.environ.get("RDMA_VM_LINUX")):
        return _from_debian(root)
    chosen = Path(name).resolve()
    if chosen.is_file():
        source = _from_tarball(root, chosen)
        _check_series(source.tree, chosen)
        return source
    _check_series(chosen, chosen)
    return Source(chosen, str(chosen), cache.fingerprint([chosen]))
