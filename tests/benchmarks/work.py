# SPDX-License-Identifier: GPL-2.0
"""What a row of the benchmarks is made of."""

from collections.abc import Callable
from dataclasses import dataclass

from .sides import Figures, Running, Side


@dataclass(frozen=True)
class OnHost:
    """A peer that needs no guest, and what it `lacks` that our sides have."""

    name: str
    measure: Callable[[], Figures]
    lacks: str


@dataclass(frozen=True)
class Work:
    """One measurement, which `ours` and `peer` make in turn. It may serve several rows.

    `measure` is a request for the guest, which may name fields of its `side`, or a function that
    watches it. Each guest is asked for `start` before the first round and for `finish` after the
    last. The first of `ours` is judged, and a last one can be siw.
    `extension` is one that speeds the work up, and that the C driver lacks.
    """

    measure: str | Callable[[Running], Figures]
    ours: tuple[Side, ...]
    peer: Side | OnHost | None
    start: str = "true"
    finish: str = "true"
    extension: str = ""

    @property
    def sides(self) -> list[Side | OnHost]:
        """All who take turns."""
        return [*self.ours, self.peer] if self.peer else [*self.ours]

    def label(self, side: Side | OnHost) -> str:
        """Names what `side` puts to the test. That is our driver only beside the C one."""
        if isinstance(side, OnHost):
            return side.name
        if self.ours[0].sanitized:
            return "sanitized" if side.sanitized else "plain"
        if side.driver != "rust":
            return "C" if side.driver == "c" else side.driver
        return "Rust" if isinstance(self.peer, Side) and self.peer.driver == "c" else "rdma-emu"

    def differences(self, side: Side | OnHost) -> str:
        """Says all that sets `side` apart from the peer."""
        if self.peer is None or side == self.peer or isinstance(side, OnHost):
            return ""
        if side.sanitized:
            return "the sanitizer"
        if side.driver == "siw":
            return "iWARP over the guest's TCP"
        provider = ", our provider" * (side.provider == "rust")
        if isinstance(self.peer, OnHost):
            return f"{self.peer.lacks}{provider}"
        if self.peer.driver == "rxe":
            return f"device on the host, not in the guest{provider}"
        if side.qps != self.peer.qps:
            return f"{side.qps:,} QPs in place of {self.peer.qps}"
        if side.copies != self.peer.copies:
            return f"the slowest of {side.copies} guests in place of {self.peer.copies}"
        advantages = {
            "posted writes": self.peer.synchronous and not side.synchronous,
            self.extension.replace("-", " "): self.extension not in ("", *side.disabled),
        }
        found = [name for name, has in advantages.items() if has]
        return ", ".join(["driver", *found]) if found else "driver only"


@dataclass(frozen=True)
class Target:
    """A bound on our figure divided by the peer's, or on the figure itself if there is no peer."""

    bound: float
    is_minimum: bool

    def met_by(self, value: float) -> bool:
        """Tells whether `value` is within the bound."""
        return value >= self.bound if self.is_minimum else value <= self.bound


@dataclass(frozen=True)
class Unit:
    """A unit, and how many of what a measurement prints make one."""

    name: str
    size: float = 1


@dataclass(frozen=True)
class Row:
    """One figure of a measurement."""

    name: str
    work: Work
    figure: str
    unit: Unit
    target: Target
