# SPDX-License-Identifier: GPL-2.0
"""Runs build tools from the Debian root, without privileges."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from .network import CA_BUNDLE, ca_bundle, variables

# Fixed places, so that builds do not depend on where the cache and the checkout are.
KERNEL_SOURCE = "/linux"
KERNEL_BUILD = "/kbuild"
CHECKOUT = "/src"
OUTPUT = "/out"
# The user's own module, and the build of the crate that it uses.
MODULE = "/module"
CRATE = "/crate"

_SYSTEM = ("usr", "etc", "var")
_WRITABLE = (*_SYSTEM, "boot", "home", "opt", "root", "srv")
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/tmp"}


def jobs() -> str:
    """Returns the option that makes `make` use every CPU."""
    return f"-j{len(os.sched_getaffinity(0))}"


def command(
    root: Path,
    argv: Sequence[str],
    *,
    read: Mapping[str, Path] | None = None,
    write: Mapping[str, Path] | None = None,
    env: Mapping[str, str] | None = None,
    cwd: str = "/",
    network: bool = False,
    writable: bool = False,
) -> list[str]:
    """Returns a command line that runs `argv` in `root`.

    `read` and `write` map places in the sandbox to the host's directories. `writable` lets the
    command change `root` itself.
    """
    line = ["bwrap", "--unshare-user", "--unshare-pid", "--unshare-ipc", "--die-with-parent"]
    # Some packages' scripts see through fakeroot, and do nothing for another user than root.
    line += ["--uid", "0", "--gid", "0"] if writable else []
    for path in map(root.joinpath, _WRITABLE if writable else _SYSTEM):
        line += ["--bind" if writable else "--ro-bind", str(path), f"/{path.name}"]
    for name in ("bin", "sbin", "lib", "lib64"):
        line += ["--symlink", f"usr/{name}", f"/{name}"]
    line += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir", "/run/lock"]
    if network:
        host_files = {file: Path(file) for file in ("/etc/resolv.conf", "/etc/hosts")}
        for place, path in (host_files | {CA_BUNDLE: ca_bundle()}).items():
            if (root / place[1:]).exists():
                line += ["--ro-bind-try", str(path), place]
        # Proxy settings may hold passwords, so they are inherited and stay off the command line.
        for name in sorted(os.environ.keys() - variables()):
            line += ["--unsetenv", name]
    else:
        line += ["--unshare-net", "--clearenv"]
    for name, value in {**_ENVIRONMENT, **(env or {})}.items():
        line += ["--setenv", name, value]
    for option, binds in (("--ro-bind", read), ("--bind", write)):
        for place, path in (binds or {}).items():
            line += [option, str(path), place]
    return [*line, "--chdir", cwd, "--", *argv]
