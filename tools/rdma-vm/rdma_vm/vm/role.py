# SPDX-License-Identifier: GPL-2.0
"""What sets the guests of a cluster apart, and how they are wired together."""

from dataclasses import dataclass

from rdma_vm.options import Options

from .workspace import Workspace


@dataclass(frozen=True)
class Role:
    """One guest. `label` begins the names of its files, and messages call it `title`."""

    label: str
    title: str
    device: str
    node: int

    @property
    def name(self) -> str:
        """Its host name."""
        return f"guest{self.node}"

    @property
    def mac(self) -> str:
        """The address of its NIC."""
        return f"52:54:00:00:00:{self.node:02x}"


def roles(options: Options) -> list[Role]:
    """Returns those of the guests that `options` ask for."""
    found = []
    for index, device in enumerate(options.devices):
        node = options.node + index
        label = f"guest{node}" if options.guests > 1 else ("guest", "peer")[index]
        found.append(Role(label, label if options.guests > 1 else f"the {label}", device, node))
    return found


def link_arguments(role: Role, options: Options, space: Workspace) -> list[str]:
    """Returns rdma-emu's arguments for the link: a socket to each other guest, and the capture."""
    argv = [f"--uplink=tap:{options.tap}"] if options.tap else []
    for other in roles(options):
        if other != role:
            low, high = sorted((role.node, other.node))
            side = "listen" if role.node == low else "connect"
            argv.append(f"--uplink={side}:{space.scratch(f'link-{low}-{high}')}")
    if options.pcap and options.guests > 2:
        argv.append(f"--pcap-sent={options.pcap}")
    elif options.pcap and role.node == options.node:
        # The first guest sees every frame.
        argv.append(f"--pcap={options.pcap}")
    return argv
