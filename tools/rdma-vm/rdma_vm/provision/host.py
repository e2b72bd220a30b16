# SPDX-License-Identifier: GPL-2.0
"""What the host must provide."""

import getpass
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from rdma_vm.errors import SetupError

from . import cache
from .step import Step

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"

# Each package, with a program or file that shows it to be there.
_SANDBOX = {"bubblewrap": "bwrap"}
_BOOTSTRAP = {"mmdebstrap": "mmdebstrap", "debian-archive-keyring": KEYRING}
_UNPRIVILEGED_BOOTSTRAP = {"uidmap": "newuidmap"}


def _missing(packages: Mapping[str, str]) -> list[str]:
    return [
        package
        for package, sign in packages.items()
        if not (Path(sign).exists() if sign.startswith("/") else shutil.which(sign))
    ]


def _as_root() -> list[str] | None:
    """Returns what to put before a command to run it as root, if that takes no password."""
    if os.geteuid() == 0:
        return []
    sudo = ["sudo", "--non-interactive"]
    if shutil.which("sudo"):
        allowed = subprocess.run([*sudo, "true"], capture_output=True, check=False).returncode == 0
        return sudo if allowed else None
    return None


def require(packages: Mapping[str, str]) -> None:
    """Installs those of `packages` whose program or file is missing, or says how to."""
    if not (missing := _missing(packages)):
        return
    names = " ".join(missing)
    remedy = f"As root, run: apt-get update && apt-get install {names}"
    prefix = _as_root()
    if prefix is None or not shutil.which("apt-get"):
        raise SetupError(f"this host lacks {names}. {remedy}")
    with cache.locked(work := cache.directory() / "host"):
        step = Step(f"installing {names} on the host", work / "log")
        apt = [*prefix, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
        # One unreachable third-party source should not matter.
        step.run(["sh", "-c", '"$@" || true', "sh", *apt, "update"])
        install = ["-o", "DPkg::Lock::Timeout=300", "install", "-y", "--no-install-recommends"]
        step.run([*apt, *install, *missing], remedies={"": remedy})


def require_sandbox() -> None:
    """Makes sure that the root's tools can be run."""
    require(_SANDBOX)


def _has_subordinate_ids(file: Path) -> bool:
    lines = file.read_text().splitlines() if file.exists() else []
    return any(line.partition(":")[0] in (getpass.getuser(), str(os.geteuid())) for line in lines)


def require_bootstrap() -> None:
    """Makes sure that the root can be built."""
    if platform.machine() != "x86_64":
        raise SetupError(f"this host is {platform.machine()}, and the toolchain needs x86-64.")
    privileged = os.geteuid() == 0
    require(_SANDBOX | _BOOTSTRAP | ({} if privileged else _UNPRIVILEGED_BOOTSTRAP))
    probe = ["bwrap", "--unshare-user", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc"]
    tried = subprocess.run([*probe, "true"], capture_output=True, text=True, check=False)
    if tried.returncode:
        raise SetupError(
            f"builds need user namespaces, which this host refuses ({tried.stderr.strip()}). "
            "Allow them with the sysctls user.max_user_namespaces and "
            "kernel.unprivileged_userns_clone, or in the container's security profile."
        )
    if not privileged and not all(_has_subordinate_ids(Path(f"/etc/sub{x}id")) for x in "ug"):
        raise SetupError(
            "building the Debian root needs subordinate user and group IDs. As root, run: usermod "
            f"--add-subuids 1000000-1065535 --add-subgids 1000000-1065535 {getpass.getuser()}"
        )


def use_kvm() -> bool:
    """Tells whether guests run under KVM. /dev/kvm can open on a CPU that cannot run a guest."""
    match os.environ.get("RDMA_VM_ACCEL", ""):
        case "kvm":
            return True
        case "tcg":
            return False
        case "":
            capable = re.search(r"^flags.*\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text(), re.M)
            return bool(capable) and os.access("/dev/kvm", os.R_OK | os.W_OK)
        case other:
            raise SetupError(f"RDMA_VM_ACCEL is '{other}', and must be kvm or tcg.")
