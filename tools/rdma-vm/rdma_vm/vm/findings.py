# SPDX-License-Identifier: GPL-2.0
"""What the sanitizer has found."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rdma_vm.messages import say

from . import stacks
from .explanations import request_name, times
from .machine import Entry
from .role import Role


def _printable(line: str) -> str:
    """Names and paths are the guest's, and must not steer a terminal."""
    return "".join(it if it.isprintable() else "?" for it in line)


@dataclass(frozen=True)
class Finding:
    """One misuse of the verbs. It reads as the report on it."""

    rule: str
    #: It is no fault, and fails nothing.
    advice: bool
    guest: str
    #: Its name, or "the kernel". Only our provider names a process, and gives its ID.
    process: str | None
    pid: int | None
    #: Such as "QP 18", if it is about one.
    queue: str
    #: Such as "wr_id 7", if it is about one.
    request: str
    message: str
    #: The lines of each call that took part, innermost first, by what the call did.
    stacks: dict[str, list[str]]
    count: int

    def __str__(self) -> str:
        process = f"{self.process} (pid {self.pid})" if self.pid else self.process or "a process"
        where = ", ".join(filter(None, [self.guest, process, self.queue, self.request]))
        lines = [
            f"{'advice: ' * self.advice}{self.rule}: {where}: {self.message}{times(self.count)}"
        ]
        for title, frames in self.stacks.items():
            lines += [f"  {title} at:", *(f"    {frame}" for frame in frames)]
        return "\n".join(map(_printable, lines))


def _merged(findings: Sequence[Finding]) -> list[Finding]:
    """The device forgets what it has told, so a finding can come again."""
    firsts: dict[tuple[object, ...], Finding] = {}
    for it in findings:
        identity = (it.rule, it.guest, it.process, str(it.stacks or it.message))
        first = firsts.setdefault(identity, dataclasses.replace(it, count=0))
        firsts[identity] = dataclasses.replace(first, count=first.count + it.count)
    return list(firsts.values())


class Findings:
    """Those of one run. `path` gets them all, as JSON lines."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._all: list[Finding] = []
        self._new: list[Finding] = []
        if path:
            path.write_bytes(b"")

    def add(self, role: Role, entries: Sequence[Entry], run: stacks.Runner) -> None:
        """Takes findings of the device of `role`. Advice is given at once, and only once."""
        frames = (frame for it in entries for stack in it["stacks"] for frame in stack["frames"])
        resolved = stacks.resolve(frames, run)
        found = [
            Finding(
                **{name: it[name] for name in ("rule", "advice", "process", "pid", "queue")},
                guest=role.name,
                request="" if it["id"] is None else request_name(role.device, it["id"]),
                message=it["message"],
                stacks={
                    each["title"]: stacks.spelt_out(each["frames"], resolved)
                    for each in it["stacks"]
                },
                count=it["count"],
            )
            for it in entries
        ]
        known = len(self._all)
        self._all = _merged([*self._all, *found])
        self._new = _merged([*self._new, *(it for it in found if not it.advice)])
        for advice in (it for it in self._all[known:] if it.advice):
            say(str(advice))
        if self._path and found:
            self._path.write_text(
                "".join(f"{json.dumps(dataclasses.asdict(it))}\n" for it in self._all)
            )

    def take(self) -> list[Finding]:
        """Returns the faults since the last call."""
        taken, self._new = self._new, []
        return taken
