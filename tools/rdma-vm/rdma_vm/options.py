# SPDX-License-Identifier: GPL-2.0
"""What the user asked for, on the command line or of a Cluster."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from . import kconfig

DEVICES = ("pvrdma", "efa", "rxe")
KERNELS = ("debian", "release", "debug")
PEER_WAIT_SECONDS = 10
# The sanitizer's rules, and then its freedoms.
CHECKS = (
    *("buffer-changed", "overlap", "region-in-use", "ah-in-use", "missing-fence"),
    *("send-queue-overflow", "receive-queue-overflow", "cq-overflow"),
    *("mtu-mismatch", "psn-mismatch", "rd-atomic-mismatch", "peer-not-ready", "no-receive"),
    *("missed-poll", "lkey-as-rkey", "rkey-as-lkey", "objects-left"),
    *("delays", "numbers", "rubbish", "timeouts"),
)

_MOST_CPUS_BY_DEFAULT = 4
_NO_USER_QUEUES = re.compile(r"--profile[= ]esxi|--disable[= ](\S*,)?(all|user-queues)\b")


@dataclass
class Share:
    """A directory of the host that the guests see."""

    path: Path
    # Names that the user gave, which reach `path` through symbolic links.
    aliases: list[Path]


@dataclass
class Options:
    """What the user asked for. `--help` explains each."""

    guests: int = 1
    device: str = "pvrdma"
    driver: str = ""
    provider: str = ""
    module: list[Path] = field(default_factory=list)
    kernel: str = ""
    kernel_config: list[kconfig.Settings] = field(default_factory=list)
    linux: Path | None = None
    package: list[str] = field(default_factory=list)
    root: Path | None = None
    user: bool = False
    cpus: int | None = None
    memory: int = 1024
    disk: int | None = None
    iommu: bool = False
    env: list[str] = field(default_factory=list)
    append: list[str] = field(default_factory=list)
    emu: list[str] = field(default_factory=list)
    trace: bool = False
    sanitize: bool = False
    sanitize_seed: int | None = None
    sanitize_off: list[str] = field(default_factory=list)
    gdb: bool = False
    share: list[Path] = field(default_factory=list)
    peer: str | None = None
    peer_run: str | None = None
    peer_wait: float | None = None
    pcap: Path | None = None
    tap: str | None = None
    node: int = 1
    logs: Path | None = None
    timeout: float | None = None
    command: list[str] = field(default_factory=list)

    @property
    def devices(self) -> list[str]:
        """That of each guest."""
        devices = [self.device] * self.guests
        devices[1:2] = [self.peer] if self.peer else devices[1:2]
        return devices

    @property
    def cpus_each(self) -> int:
        """A guest's CPUs: its share of the host's, and two at least for two processes that poll."""
        share = len(os.sched_getaffinity(0)) // len(self.devices)
        return self.cpus or min(max(share, 2), _MOST_CPUS_BY_DEFAULT)

    @property
    def variables(self) -> dict[str, str]:
        """What --env sets. The last to name a variable wins."""
        return dict(setting.split("=", 1) for setting in self.env)

    @property
    def shares(self) -> list[Share]:
        """The shared directories, each once and parents first."""
        paths = sorted({name.resolve() for name in self.share})
        return [
            Share(path, [name for name in self.share if name != path and name.resolve() == path])
            for path in paths
        ]

    @property
    def served(self) -> list[Path]:
        """The shared directories that are not inside another."""
        paths = [share.path for share in self.shares]
        return [path for path in paths if set(path.parents).isdisjoint(paths)]

    @property
    def needs_built_kernel(self) -> bool:
        """Whether Debian's will not do. It has no symbols for gdb."""
        return bool(self.linux or self.kernel_config or self.gdb)

    @property
    def kernel_settings(self) -> kconfig.Settings:
        """What the fragments set. The last to name an option wins."""
        return {name: value for each in self.kernel_config for name, value in each.items()}

    @property
    def emulated(self) -> bool:
        """Whether any guest has an emulated device."""
        return bool(set(self.devices) - {"rxe"})

    def driver_for(self, device: str) -> str:
        """Returns what drives `device`: rust, c, rxe or none."""
        return "rxe" if device == "rxe" and self.driver != "none" else self.driver or "rust"

    @property
    def offers_user_queues(self) -> bool:
        """Whether --emu leaves PVRDMA the extension without which our provider steps aside."""
        return not _NO_USER_QUEUES.search(" ".join(self.emu))

    def provider_for(self, device: str) -> str:
        """Returns which provider takes `device`, in a root that ours fits: rust or stock."""
        usable = device == "pvrdma" and self.driver != "c" and self.offers_user_queues
        return (self.provider or "rust") if usable else "stock"
