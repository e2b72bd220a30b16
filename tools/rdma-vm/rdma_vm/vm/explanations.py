# SPDX-License-Identifier: GPL-2.0
"""Says why requests failed, from what the devices at both ends have seen."""

from collections.abc import Sequence
from dataclasses import dataclass

from .machine import Entry
from .role import Role

_SHOWN = 5
_KEPT = 1000
# From this rank on, a mishap is common in a program that works.
_SETBACK = 2
_LARGEST_DECIMAL_ID = (1 << 32) - 1


def request_name(device: str, number: int) -> str:
    """EFA's provider keeps the wr_id to itself. A large one is likely to be a pointer."""
    label = "request" if device == "efa" else "wr_id"
    return f"{label} {number:#x}" if number > _LARGEST_DECIMAL_ID else f"{label} {number}"


def times(count: int) -> str:
    """Returns the end of a line about something that has happened so often."""
    return f" ({count:,} times)" if count > 1 else ""


@dataclass(frozen=True, eq=False)
class _Mishap:
    role: Role
    entry: Entry

    def explains(self, failure: "_Mishap") -> bool:
        """Tells whether this is what became of the packets of `failure`."""
        own, theirs = self.entry, failure.entry
        if own["outcome"] == "unsent":
            return (self.role, own["qp"]) == (failure.role, theirs["qp"])
        return (
            own["outcome"] in ("refused", "dropped")
            and (self.role.mac, own["peer"]) == (theirs["peer"], failure.role.mac)
            and own["qp"] == theirs["peer_qp"]
            and own["peer_qp"] in (None, theirs["qp"])
        )


class Explanations:
    """The mishaps of a cluster that have yet to be told."""

    def __init__(self, roles: Sequence[Role]) -> None:
        self._names = {role.mac: role.name for role in roles}
        self._mishaps: list[_Mishap] = []

    def add(self, role: Role, entry: Entry) -> None:
        """Takes a mishap of the device of `role`."""
        self._mishaps.append(_Mishap(role, entry))
        self._mishaps.sort(key=lambda it: it.entry["rank"])
        del self._mishaps[_KEPT:]

    def _peer(self, entry: Entry) -> str:
        name = self._names.get(entry["peer"], entry["peer"] or "a peer")
        return name if entry["peer_qp"] is None else f"{name} QP {entry['peer_qp']}"

    def _of_request(self, mishap: _Mishap, reason: _Mishap | None) -> str:
        entry = mishap.entry
        if reason and reason.entry["outcome"] == "unsent":
            cause = reason.entry["cause"]
        elif entry["is_remote"]:
            cause = f"{(reason or mishap).entry['cause']}, at {self._peer(entry)}"
        else:
            cause = entry["cause"]
        request = request_name(mishap.role.device, entry["id"])
        end = entry["status"] or "it had to wait"
        return f"{mishap.role.name} QP {entry['qp']}, {request}: {entry['subject']} {cause}: {end}"

    def _of_packet(self, mishap: _Mishap) -> str:
        entry = mishap.entry
        what = f"{'an' if entry['subject'][0] in 'aiR' else 'a'} {entry['subject']}"
        event = {
            "refused": f"refused {what} from {self._peer(entry)}",
            "dropped": f"dropped {what} from {self._peer(entry)}",
            "unsent": f"did not send {what} to {self._peer(entry)}",
            "stopped": f"was stopped by {what}",
        }[entry["outcome"]]
        who = mishap.role.name + ("" if entry["qp"] is None else f" QP {entry['qp']}")
        return f"{who} {event}, which {entry['cause']}"

    def take(self) -> list[str]:
        """Returns a line for each of the first few, and forgets all."""
        mishaps, self._mishaps = self._mishaps, []
        reasons = {
            mishap: next((other for other in mishaps if other.explains(mishap)), None)
            for mishap in mishaps
            if mishap.entry["is_remote"] and mishap.entry["outcome"] == "failed"
        }
        rest = [it for it in mishaps if it not in reasons.values()]
        worst = max(rest[0].entry["rank"], _SETBACK - 1) if rest else 0
        lines = [
            (
                self._of_packet(it)
                if it.entry["id"] is None
                else self._of_request(it, reasons.get(it))
            )
            + times(it.entry["count"])
            for it in rest
            if it.entry["rank"] <= worst
        ]
        more = len(lines) - _SHOWN
        return lines[:_SHOWN] + [f"and {more} more; --trace shows all"] * (more > 0)
