# SPDX-License-Identifier: GPL-2.0
"""Checks the arguments of rdma-vm, and the keywords of Cluster, which are the same."""

import argparse
import math
import os
import re
import shlex
import socket
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NoReturn, TypedDict

from . import kconfig
from .options import CHECKS, DEVICES, KERNELS, Options
from .version import VERSION

_MAX_GUESTS = 16
_MAX_CPUS = 8
_MIN_MEBIBYTES = 256
_MAX_DISK_MEBIBYTES = 1 << 20
_MAX_SHARES = 16
# The kernel keeps 2048 bytes of its command line, and we need some of them.
_MAX_APPEND_BYTES = 1700
_MAX_SECONDS = 10**8
MAX_SEED = 10**9 - 1
_GUEST_OWNS = re.compile(
    r"/(dev|run|etc|usr(/(s?bin|lib|lib64))?)?"
    r"|/(proc|sys|run/rdma-vm|usr/lib/(modules|x86_64-linux-gnu))(/.*)?"
)
_TAKE_OPTIONS = ("--append", "--emu", "--peer-run")

_EPILOG = """\
The exit status is COMMAND's, except for 123 after a finding of --sanitize, 124 after
a timeout and 125 after a kernel report, a crash of the emulator or a failure to set
up. If COMMAND succeeds and the line of --peer-run fails, it is that line's.
rdma-vm(1) has more.
"""


_Path = str | os.PathLike[str]


class Keywords(TypedDict, total=False):
    """An option that can be repeated takes one value or several."""

    guests: int
    device: str
    peer: str | None
    driver: str | None
    provider: str | None
    module: _Path | Iterable[_Path]
    kernel: str | None
    kernel_config: _Path | Iterable[_Path]
    linux: _Path | None
    root: _Path | None
    package: str | Iterable[str]
    user: bool
    cpus: int | None
    memory: int | str
    disk: int | str | None
    iommu: bool
    env: Mapping[str, str] | Iterable[str]
    append: str | Iterable[str]
    emu: str | Iterable[str]
    trace: bool
    sanitize: bool
    sanitize_seed: int | None
    sanitize_off: str | Iterable[str]
    gdb: bool
    share: _Path | Iterable[_Path]
    pcap: _Path | None
    tap: str | None
    node: int
    logs: _Path | None
    timeout: float | None


class _Raising(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


class _Once(argparse.Action):
    """Stores an option's value, where argparse would let a second one replace it unnoticed."""

    _given = False

    def __call__(
        self,
        _parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        value: object,
        _spelling: str | None = None,
    ) -> None:
        if self._given:
            raise argparse.ArgumentError(self, "can be given only once")
        self._given = True
        setattr(namespace, self.dest, value)


def _integer(low: int, high: int) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        if not (re.fullmatch("[0-9]{1,9}", text) and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"'{text}' is not a number from {low} to {high}")
        return int(text)

    return parse_integer


def _mebibytes(low: int, high: int, whose: str = "") -> Callable[[str], int]:
    def parse_size(text: str) -> int:
        size = re.fullmatch("([0-9]{1,9})(?:([MG])(?:i?B)?)?", text, re.IGNORECASE)
        if not size:
            raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 512M or 2G")
        mebibytes = int(size[1]) << (10 if size[2] in ("G", "g") else 0)
        if not low <= mebibytes <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low}M and {whose}{high}M")
        return mebibytes

    return parse_size


def _seconds(*, or_none: bool) -> Callable[[str], float]:
    def parse_seconds(text: str) -> float:
        try:
            seconds = float(text)
        except ValueError:
            seconds = math.nan
        if not (0 <= seconds <= _MAX_SECONDS and (seconds or or_none)):
            least = "from 0" if or_none else "above 0 and"
            raise argparse.ArgumentTypeError(
                f"'{text}' is not a number of seconds {least} up to {_MAX_SECONDS}"
            )
        return seconds

    return parse_seconds


def _setting(text: str) -> str:
    if text.find("=") < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE")
    return text


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"cannot split '{text}': {error}") from error


def _checks(text: str) -> list[str]:
    names = text.lower().replace("_", "-").replace(",", " ").split()
    if unknown := [name for name in names if name not in CHECKS]:
        raise argparse.ArgumentTypeError(f"'{unknown[0]}' is none of {', '.join(CHECKS)}")
    return names


def _directory(text: str) -> Path:
    if not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a directory")
    path = Path(text)
    if _GUEST_OWNS.fullmatch(str(path.resolve())):
        raise argparse.ArgumentTypeError(f"{path.resolve()} would hide the guest's own system")
    return path.resolve() if ".." in path.parts else path.absolute()


def _module(text: str) -> Path:
    if not (text and any(Path(text, name).is_file() for name in ("Kbuild", "Makefile"))):
        raise argparse.ArgumentTypeError(f"'{text}' is not a directory with a Kbuild or Makefile")
    return Path(text).resolve()


def _existing(text: str) -> Path:
    if not os.path.exists(text):
        raise argparse.ArgumentTypeError(f"'{text}' does not exist")
    return Path(text).resolve()


def _fragment(text: str) -> kconfig.Settings:
    try:
        settings = kconfig.read(Path(text))
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    if not settings:
        raise argparse.ArgumentTypeError(f"'{text}' sets no option")
    return settings


def package_name(text: str) -> str:
    """Returns `text` if apt would take it for nothing but a package to install."""
    if not re.fullmatch("[a-z0-9][a-z0-9+.-]*[a-z0-9+]", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not the name of a Debian package")
    return text


def _new_file(text: str) -> Path:
    path = Path(text).absolute()
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write to '{text}'")
    return path


def _logs(text: str) -> Path:
    if not text or os.path.isfile(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a directory")
    return Path(text).absolute()


def _interface(text: str) -> str:
    if text not in (name for _, name in socket.if_nameindex()):
        raise argparse.ArgumentTypeError(
            f"there is no interface '{text}'; 'ip tuntap add NAME mode tap' makes one"
        )
    return text


def _parser(kind: type[argparse.ArgumentParser]) -> argparse.ArgumentParser:
    parser = kind(
        prog="rdma-vm",
        usage="%(prog)s [OPTIONS] [-- COMMAND [ARG...]]",
        description="Boot guests with RDMA devices, and run COMMAND or a shell in the first.",
        epilog=_EPILOG,
        allow_abbrev=False,
    )
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    memory = _mebibytes(_MIN_MEBIBYTES, host, "the host's ")
    disk = _mebibytes(1, _MAX_DISK_MEBIBYTES)
    wait, timeout = _seconds(or_none=True), _seconds(or_none=False)
    parser.register("action", None, _Once)
    add = parser.add_argument
    add("--version", action="version", version=f"%(prog)s {VERSION}")
    add("--guests", type=_integer(1, _MAX_GUESTS), metavar="N", help="on one link, with SSH")
    add("--device", choices=DEVICES, help="default pvrdma; rxe is Soft-RoCE, for comparison")
    add("--driver", choices=("rust", "c", "none"), help="default rust")
    add("--provider", choices=("rust", "stock"), help="for libibverbs; default rust where it works")
    add("--module", type=_module, action="append", metavar="DIR", help="build and load your own")
    add("--kernel", choices=KERNELS, help="default debian; debug has KASAN and lockdep")
    add("--kernel-config", type=_fragment, action="append", metavar="FRAGMENT", help="add options")
    add("--linux", type=_existing, metavar="PATH", help="your kernel: a source or a build tree")
    add("--root", type=_existing, metavar="DIR|TAR", help="your own root file system")
    add("--user", action="store_true", help="run COMMAND unprivileged")
    add("--package", type=package_name, action="append", metavar="NAME", help="add from Debian")
    add("--cpus", type=_integer(1, _MAX_CPUS), metavar="N", help="default: from the host's")
    add("--memory", type=memory, metavar="SIZE", help="default 1G")
    add("--disk", type=disk, metavar="SIZE", help="an empty /dev/vda, for this run only")
    add("--iommu", action="store_true", help="let devices reach only what is mapped for DMA")
    add("--env", type=_setting, action="append", metavar="NAME=VALUE", help="repeatable")
    add("--append", action="append", metavar="'KERNEL ARGS'", help="repeatable")
    add("--emu", type=_words, action="extend", metavar="'EMULATOR OPTIONS'", help="repeatable")
    add("--trace", action="store_true", help="show decoded commands, WQEs, CQEs and refusals")
    add("--sanitize", action="store_true", help="report misuse of the verbs; status 123 if any")
    add("--sanitize-seed", type=_integer(0, MAX_SEED), metavar="N", help="default: a new one")
    add("--sanitize-off", type=_checks, action="extend", metavar="RULE,...", help="repeatable")
    add("--gdb", action="store_true", help="wait for gdb before the kernel starts")
    add("--share", type=_directory, action="append", metavar="DIR", help="at the same path")
    add("--peer", choices=DEVICES, help="a second guest, with this device")
    add("--peer-run", metavar="'SHELL LINE'", help="started in the second guest before COMMAND")
    add("--peer-wait", type=wait, metavar="SECONDS", help="for that line to end; default 10")
    add("--pcap", type=_new_file, metavar="FILE", help="capture the link")
    add("--tap", type=_interface, metavar="NAME", help="put the link on this TAP interface")
    add("--node", type=_integer(1, 254), metavar="N", help="with --tap: be 192.0.2.N; default 1")
    add("--logs", type=_logs, metavar="DIR", help="keep the logs here")
    add("--timeout", type=timeout, metavar="SECONDS", help="how long COMMAND may take")
    return parser


def _conflict(options: Options) -> str | None:
    appended = len(os.fsencode(" ".join(options.append)))
    ours = options.provider == "rust"
    conflicts = {
        "--peer-run needs --peer or --guests": (
            options.peer_run is not None and len(options.devices) == 1
        ),
        "--peer-wait needs --peer-run": options.peer_wait is not None and options.peer_run is None,
        "--peer and --tap exclude each other": options.peer and options.tap,
        "--guests and --tap exclude each other": options.guests > 1 and options.tap,
        "--package adds to our root, and not to that of --root": options.package and options.root,
        "--node needs --tap": options.node != 1 and not options.tap,
        "--emu and --trace need an emulated device, which rxe is not": (
            (options.emu or options.trace) and not options.emulated
        ),
        "--sanitize needs an emulated device, which rxe is not": (
            options.sanitize and not options.emulated
        ),
        "--sanitize-seed and --sanitize-off need --sanitize": (
            (options.sanitize_seed is not None or options.sanitize_off) and not options.sanitize
        ),
        "--gdb, --linux and --kernel-config need a kernel that is built here, not Debian's": (
            options.kernel == "debian" and options.needs_built_kernel
        ),
        "rxe has no Rust driver": options.driver == "rust" and not options.emulated,
        "--provider rust is only for pvrdma, which no guest has": (
            ours and "pvrdma" not in options.devices
        ),
        "--provider rust needs the Rust driver": ours and options.driver == "c",
        "--provider rust needs the extension user-queues, which --emu takes away": (
            ours and not options.offers_user_queues
        ),
        f"at most {_MAX_SHARES} directories can be shared": len(options.shares) > _MAX_SHARES,
        f"--append takes at most {_MAX_APPEND_BYTES} bytes": appended > _MAX_APPEND_BYTES,
    }
    return next((message for message, found in conflicts.items() if found), None)


def parse(
    argv: list[str], kind: type[argparse.ArgumentParser] = argparse.ArgumentParser
) -> Options:
    """Returns the options, or exits with status 2 and the reason."""
    ours: list[str] = []
    words = iter(argv)
    for word in words:
        if word == "--":
            break
        # argparse would take the value in "--emu --trace" for an option of ours.
        value = next(words, None) if word in _TAKE_OPTIONS else None
        ours.append(word if value is None else f"{word}={value}")
    parser = _parser(kind)
    options, unknown = parser.parse_known_args(ours, Options(command=list(words)))
    if unknown:
        hint = "" if unknown[0].startswith("-") else "; put -- before the command"
        parser.error(f"unknown argument '{unknown[0]}'{hint}")
    if conflict := _conflict(options):
        parser.error(conflict)
    return options


def from_keywords(keywords: Mapping[str, object]) -> Options:
    """Returns the options, or raises ValueError with the reason."""
    argv = []
    for name, value in keywords.items():
        if name not in Keywords.__annotations__:
            raise TypeError(f"Cluster has no option '{name}'")
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in value.items()]  # noqa: PLW2901
        if value is True:
            argv.append(flag)
        elif value is not None and value is not False:
            several = (
                value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            )
            argv += [f"{flag}={item}" for item in several]
    return parse(argv, _Raising)
