# SPDX-License-Identifier: GPL-2.0
"""Plays the ends of a connection with tests/programs/misuse/puppet.c."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from rdma_vm import Guest

from . import programs

QKEY = 0x11223344
REGION_SIZE = 16384
_REMOTE_ACCESS = 14


class Completion(NamedTuple):
    """What a poll gave."""

    status: int
    vendor_error: int
    length: int


class Puppet:
    """One QP of `kind`, with a region that a peer can write and not read."""

    def __init__(self, guest: Guest, kind: str) -> None:
        self.process = guest.start([str(programs.ensure() / "puppet"), kind], settle=0)
        self._answers = 0
        self.gid, *numbers = self._answer()
        self.qpn, self.address, self.lkey, self.rkey = map(int, numbers)
        self.name = f"{guest.name} QP {self.qpn}"

    def _answer(self) -> list[str]:
        self.process.wait_for_output(f"; {self._answers}\n")
        self._answers += 1
        return self.process.stdout.splitlines()[-1].split()[:-2]

    def do(self, *words: object) -> list[str]:
        """Returns the words of its answer."""
        self.process.write(f"{' '.join(map(str, words))}\n")
        return self._answer()

    def start(self, peer: "Puppet", **changes: int | str) -> None:
        """Takes it to RTS, with `changes` to the settings that suit `peer`."""
        usual = {"gid": peer.gid, "qpn": peer.qpn, "mtu": 3, "psn": 0, "rnr_retry": 7}
        usual |= {"reads": 1, "peer_reads": 1, "access": _REMOTE_ACCESS}
        gid, *numbers = (usual | changes).values()
        self.do("meet", gid)
        self.do("start", *numbers)

    def post(self, verb: str, length: int = 64, **changes: int) -> None:
        """Posts the request 7. `key` is its Q_Key or its rkey."""
        usual = {"offset": 0, "length": length, "lkey": self.lkey, "key": QKEY, "address": 0}
        self.do(verb, 7, *(usual | changes).values())

    def poll(self) -> Completion:
        """Waits for a completion."""
        return Completion(*map(int, self.do("poll")))


@contextlib.contextmanager
def puppets(first: Guest, second: Guest, kind: str = "reliable") -> Iterator[tuple[Puppet, Puppet]]:
    """Yields one in each guest, in the reset state."""
    both = Puppet(first, kind), Puppet(second, kind)
    try:
        yield both
    finally:
        for each in both:
            each.process.close_input()
            each.process.wait()
