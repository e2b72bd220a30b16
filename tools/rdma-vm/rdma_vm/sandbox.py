# SPDX-License-Identifier: GPL-2.0
"""Runs build tools from the Debian root, without privileges."""

from collections.abc import Mapping, Sequence
from pathlib import Path

# Fixed places, so that builds do not depend on where the cache and the checkout are.
KERNEL_SOURCE = "/linux"
KERNEL_BUILD = "/kbuild"


def command(
    root: Path,
    argv: Sequence[str],
    *,
    read: Mapping[str, Path] | None = None,
    write: Mapping[str, Path] | None = None,
    cwd: str = "/",
    network: bool = False,
) -> list[str]:
    """Returns a command line that runs `argv` in `root`.

    `read` and `write` map places in the sandbox to the host's directories.
    """
    line = ["bwrap", "--unshare-user", "--unshare-pid", "--die-with-parent", "--clearenv"]
    for name in ("usr", "etc", "var"):
        line += ["--ro-bind", str(root / name), f"/{name}"]
    for name in ("bin", "sbin", "lib", "lib64"):
        line += ["--symlink", f"usr/{name}", f"/{name}"]
    line += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    line += ["--setenv", "PATH", "/usr/sbin:/usr/bin", "--setenv", "HOME", "/tmp"]
    if network:
        for file in ("/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs/ca-certificates.crt"):
            if (root / file[1:]).exists():
                line += ["--ro-bind-try", file, file]
    else:
        line += ["--unshare-net"]
    for option, binds in (("--ro-bind", read), ("--bind", write)):
        for place, path in (binds or {}).items():
            line += [option, str(path), place]
    return [*line, "--chdir", cwd, "--", *argv]
