# SPDX-License-Identifier: GPL-2.0
"""Messages between the host and the guest's agent, over one virtio serial port.

After each boot the agent sends GREETING, and the host answers with the same. Each side ignores
what came before. A message then has a kind, the number of a command, and a payload in which
numbers are decimal text. tools/rdma-emu/agent is the other side.
"""

import os
import struct
from collections.abc import Iterable, Iterator

GREETING = b"\xff\xferdma-vm\xfd"
CHUNK = 32_000

# From the guest, with at most CHUNK bytes
WANT_INPUT = 1  # Answered by one INPUT, so that unread input never holds other messages up.
STDOUT = 2
STDERR = 3
SETTLED = 4  # Answers SETTLE.
EXITED = 5  # With the status, or a signal's number negated. All output so far came before.

# From the host
START = 6  # With fields: "ROWS COLUMNS" or "", NAME=VALUE..., "", "UID GID..." or "", DIR, ARG...
INPUT = 7  # Empty at the end of the input.
RESIZE = 8  # With "ROWS COLUMNS".
SIGNAL = 9
SETTLE = 10  # Waits until the command's processes sleep, for at most so many milliseconds.
POWER_OFF = 11

_HEADER = struct.Struct("<BII")


def encode(kind: int, command: int = 0, payload: bytes = b"") -> bytes:
    """Returns the bytes of one message."""
    return _HEADER.pack(kind, command, len(payload)) + payload


def fields(strings: Iterable[str | os.PathLike[str]]) -> bytes:
    """Returns the payload of a START."""
    encoded = [os.fsencode(string) for string in strings]
    if any(b"\0" in string for string in encoded):
        raise ValueError("a command, its directory and its variables cannot hold a null byte")
    return b"\0".join(encoded)


def decode(pending: bytearray) -> Iterator[tuple[int, int, bytes]]:
    """Takes the whole messages out of `pending`. Raises ValueError if one is too long."""
    while len(pending) >= _HEADER.size:
        kind, command, length = _HEADER.unpack_from(pending)
        if length > CHUNK:
            raise ValueError(f"a message of {length} bytes")
        if len(pending) < (end := _HEADER.size + length):
            return
        payload = bytes(pending[_HEADER.size : end])
        del pending[:end]
        yield kind, command, payload
