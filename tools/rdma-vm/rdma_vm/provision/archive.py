# SPDX-License-Identifier: GPL-2.0
"""Installs packages from Debian's archive, in the versions that we are tested with."""

import difflib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from rdma_vm.errors import SetupError
from rdma_vm.messages import say

from . import cache, checkout, network, sandbox
from .step import Step

SUITE = "trixie"

MIRROR_REMEDY = (
    f"Check the network, or set RDMA_VM_MIRROR to a mirror that has {SUITE} and its backports."
)

# Backports win, except for Rust: they build the kernel with the suite's own.
PREFER_BACKPORTS = f"""\
Package: src:rustc src:rust-bindgen-cli
Pin: release n={SUITE}-backports
Pin-Priority: -1

Package: *
Pin: release n={SUITE}-backports
Pin-Priority: 500
"""

_PACKAGE_REMEDY = f"A package must be in the main component of {SUITE} or its backports."

_STATE = "/apt"
_DOWNLOADS = "/packages"
_CONFIG = f"""\
APT::Get::Remove "false";
APT::Install-Recommends "false";
APT::Sandbox::User "root";
Acquire::Languages "none";
Debug::NoLocking "true";
Dir::Cache "{_STATE}";
Dir::Cache::archives "{_DOWNLOADS}";
Dir::Etc::Preferences "{_STATE}/preferences";
Dir::Etc::SourceList "{_STATE}/sources.list";
Dir::State::lists "{_STATE}/lists";
Dpkg::Options {{ "--force-unsafe-io"; }};
Dpkg::Use-Pty "false";
"""
_ENVIRONMENT = {
    "APT_CONFIG": f"{_STATE}/apt.conf",
    "DEBIAN_FRONTEND": "noninteractive",
    # The sandbox has one user, so a real change of owner would fail.
    "FAKEROOTDONTTRYCHOWN": "1",
}


def tested_versions() -> dict[str, str]:
    """Maps the names of source packages to their versions, and "snapshot" to its time."""
    words = checkout.words("versions")
    return dict(zip(words[::2], words[1::2], strict=True))


def sources(address: str, kind: str = "deb") -> list[str]:
    """Returns the lines of a sources.list for the archive at `address`."""
    return [f"{kind} {address} {suite} main" for suite in (SUITE, f"{SUITE}-backports")]


def _pin(source_package: str, versions: str, priority: int) -> str:
    return f"Package: src:{source_package}\nPin: {versions}\nPin-Priority: {priority}\n"


class _Apt:
    """The apt of the root `tree`, with a state of its own in `state`."""

    def __init__(self, tree: Path, state: Path, step: Step) -> None:
        self._tree, self._state, self._step = tree, state, step
        self._versions = tested_versions()
        self._snapshot_time = self._versions.pop("snapshot")
        self._write = {_STATE: state, _DOWNLOADS: cache.directory() / "debs"}
        for directory in (state / "lists", self._write[_DOWNLOADS]):
            (directory / "partial").mkdir(parents=True, exist_ok=True)
        (state / "apt.conf").write_text(_CONFIG)

    def _command(self, *argv: str) -> list[str]:
        return sandbox.command(
            self._tree, argv, write=self._write, env=_ENVIRONMENT, cwd=_STATE, network=True
        )

    def _ask(self, *argv: str) -> str:
        return subprocess.run(
            self._command(*argv), capture_output=True, text=True, check=False
        ).stdout

    def _run(self, *argv: str, otherwise: str) -> None:
        self._step.run(
            self._command("apt-get", *argv),
            env=network.apt_environment(),
            remedies={
                "Failed to fetch": MIRROR_REMEDY,
                "remove is disabled": "A package must not conflict with one that is there.",
                "": otherwise,
            },
        )

    def use(self, *addresses: str, tested_only: bool = True, kind: str = "deb") -> None:
        """Reads the indexes of the archives at `addresses`. The first that has a file serves it."""
        pins = [_pin(name, f"source-version {it}", 990) for name, it in self._versions.items()]
        pins += [_pin(name, "version *", -1) for name in self._versions if tested_only]
        (self._state / "preferences").write_text("\n".join([*pins, PREFER_BACKPORTS]))
        lines = (line for address in addresses for line in sources(address, kind))
        (self._state / "sources.list").write_text("\n".join(lines) + "\n")
        self._run("update", "--error-on=any", otherwise=MIRROR_REMEDY)

    def dropped(self) -> list[str]:
        """Returns the tested versions that the archives in use lack."""

        def offers(name: str, version: str) -> bool:
            literal = re.sub("[.+]", r"[\g<0>]", version)
            pattern = f'?narrow(?source-package("^{name}$"),?source-version("^{literal}$"))'
            return bool(self._ask("apt", "-qq", "-oDir::State::status=/dev/null", "list", pattern))

        return [" ".join(pair) for pair in self._versions.items() if not offers(*pair)]

    def names(self) -> str:
        """Returns a line for each package, real or virtual, of the archives in use."""
        return self._ask("apt-cache", "--all-names", "pkgnames")

    def snapshot(self) -> str:
        """Returns the address of the archive as it was when it had the tested versions."""
        if chosen := os.environ.get("RDMA_VM_SNAPSHOT"):
            return f"{chosen.rstrip('/')}/{self._snapshot_time}/"
        known = self._ask("apt-config", "shell", "URI", "Acquire::Snapshots::URI::Origin::Debian")
        return shlex.split(known)[0].partition("=")[2].replace("@SNAPSHOTID@", self._snapshot_time)

    def download(self, names: Sequence[str], remedy: str) -> None:
        """Fetches `names`, and what they depend on."""
        with cache.locked(self._write[_DOWNLOADS], quietly=True):
            self._run("install", "--download-only", "--yes", *names, otherwise=remedy)

    def has_source(self, name: str, version: str) -> bool:
        """Tells whether the archives in use have that source package."""
        records = self._ask("apt-cache", "showsrc", "--only-source", name)
        return f"Version: {version}" in records.splitlines()

    def download_source(self, name: str, version: str, remedy: str) -> Path:
        """Returns the upstream tarball of a source package."""
        options = ("--download-only", "--only-source", "--tar-only")
        self._run("source", *options, f"{name}={version}", otherwise=remedy)
        return next(it for it in self._state.glob("*.orig.tar.*") if it.suffix != ".asc")

    def install(self, names: Sequence[str]) -> None:
        """Installs what `download` fetched."""
        argv = ["fakeroot", "apt-get", "install", "--no-download", "--yes", *names]
        self._step.run(
            sandbox.command(self._tree, argv, write=self._write, env=_ENVIRONMENT, writable=True)
        )


def _turn_to_snapshot(apt: _Apt, dropped: str) -> str:
    """Says so, and returns its address for a sources.list."""
    snapshot = apt.snapshot()
    say(f"the mirror no longer has {dropped}; turning to the snapshot archive at {snapshot}")
    # Its indexes are as old as its packages, and long expired.
    return f"[check-valid-until=no] {snapshot}"


def _download(apt: _Apt, names: Sequence[str], remedy: str) -> None:
    mirror = network.mirror()
    apt.use(mirror)
    try:
        apt.download(names, remedy)
        return
    except SetupError:
        if not (dropped := " and ".join(apt.dropped())):
            raise
    try:
        apt.use(mirror, _turn_to_snapshot(apt, dropped))
    except SetupError:
        say("that archive cannot be used; trying the mirror's own versions, which are untested")
        apt.use(mirror, tested_only=False)
        remedy = f"Set RDMA_VM_SNAPSHOT to a snapshot archive that has {dropped}. {remedy}"
    apt.download(names, remedy)


def install(tree: Path, names: Sequence[str], step: Step, remedy: str = "") -> None:
    """Adds the packages `names` to the root `tree`. `remedy` is for one that cannot be had."""
    with cache.whole_or_nothing(tree.with_name("apt")) as state:
        apt = _Apt(tree, state, step)
        _download(apt, names, remedy or _PACKAGE_REMEDY)
        apt.install(names)
    shutil.rmtree(state)


def unpack_source(tree: Path, name: str, version: str, into: Path, step: Step) -> None:
    """Unpacks the upstream tarball of a source package, with the tools of the root `tree`."""
    with cache.whole_or_nothing(into.with_name("apt")) as state:
        apt, wanted = _Apt(tree, state, step), f"the source of {name} {version}"
        apt.use(network.mirror(), kind="deb-src")
        if not apt.has_source(name, version):
            apt.use(_turn_to_snapshot(apt, wanted), kind="deb-src")
        remedy = f"Set RDMA_VM_SNAPSHOT to a snapshot archive that has {wanted}."
        read = {"/archive": apt.download_source(name, version, remedy)}
        untar = ["tar", "-xf", "/archive", "--no-same-owner", "--strip-components=1"]
        write = {sandbox.OUTPUT: into}
        step.run(sandbox.command(tree, untar, read=read, write=write, cwd=sandbox.OUTPUT))
    shutil.rmtree(state)


def check_names(tree: Path, names: set[str]) -> None:
    """Refuses a name that the archive lacks. Its index is read again only for an unknown one."""
    index = cache.directory() / "package-names" / "index"

    def known() -> list[str]:
        return index.read_text().split() if index.exists() else []

    if not names or names.issubset(known()):
        return
    with cache.locked(index.parent), cache.whole_or_nothing(index.with_name("apt")) as state:
        apt = _Apt(tree, state, Step("reading the names of packages", index.with_name("log")))
        apt.use(network.mirror())
        (state / index.name).write_text(apt.names())
        (state / index.name).replace(index)
        # The snapshot archive may have what the mirror has dropped.
        unknown = sorted(names.difference(known()))
        refused = unknown and not apt.dropped()
        shutil.rmtree(state)
    if refused:
        alike = difflib.get_close_matches(unknown[0], known(), cutoff=0.8)
        hint = f" Did you mean {' or '.join(alike)}?" if alike else ""
        raise SetupError(f"there is no package '{unknown[0]}'.{hint} {_PACKAGE_REMEDY}")
