# SPDX-License-Identifier: GPL-2.0
"""Messages between the host and the guest's agent, over one virtio serial port."""

import struct

CHUNK = 1 << 15

# From the guest
READY = 0  # The link is up and the port is active.
WANT_INPUT = 1  # Answered by one INPUT, so that unread input never holds other messages up.
STDOUT = 2
STDERR = 3
SETTLED = 4  # The command's processes have all gone to sleep or ended.
EXITED = 5  # With the status in one byte. All the command's output came before.

# From the host
START = 6  # With a mode, and the terminal's size for ON_TERMINAL.
INPUT = 7  # Empty at the end of the input.
RESIZE = 8
SETTLE = 9  # Asks for SETTLED again.
POWER_OFF = 10

# Modes
ON_PIPES = b"p"
ON_TERMINAL = b"t"
AS_SERVER = b"s"  # No input. Reports SETTLED, and what it starts may outlive it.

_HEADER = struct.Struct("<BH")


def encode(kind: int, payload: bytes = b"") -> bytes:
    """Returns the bytes of one message."""
    return _HEADER.pack(kind, len(payload)) + payload


class Decoder:
    """Cuts a byte stream into messages."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, data: bytes) -> list[tuple[int, bytes]]:
        """Returns the kind and payload of each message that `data` completes."""
        self._pending += data
        messages = []
        while len(self._pending) >= _HEADER.size:
            kind, length = _HEADER.unpack_from(self._pending)
            end = _HEADER.size + length
            if len(self._pending) < end:
                break
            messages.append((kind, bytes(self._pending[_HEADER.size : end])))
            del self._pending[:end]
        return messages
