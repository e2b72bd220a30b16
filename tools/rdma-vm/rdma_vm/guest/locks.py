# SPDX-License-Identifier: GPL-2.0
"""Does for locks in a share what virtio-fs cannot, when rdma-vm-share asks.

Each question is about a thread whose request for a lock the server has not answered yet.
"""

import os


def _device_of_shares() -> str:
    """Returns it as a process's `maps` spells it."""
    with open("/proc/self/mountinfo", "rb") as file:
        device = next(line.split()[2] for line in file if b" - virtiofs " in line)
    return ":".join(f"{int(number):02x}" for number in device.split(b":"))


def _is_interrupted(thread: str) -> bool:
    """The kernel does not pass a signal on to the server, but only waits on in the state D."""
    with open(f"/proc/{thread}/stat", "rb") as file:
        return file.read().rpartition(b") ")[2].startswith(b"D")


def _has_code(thread: str) -> bool:
    """A thread has none in mid-exec, where it closes files with the lock that `maps` needs."""
    with open(f"/proc/{thread}/statm", "rb") as file:
        return file.read().split()[3] != b"0"


def _refresh(thread: str, device: str) -> bool:
    """Opening a file in a share writes its mapped pages back, and has them read again."""
    if not _has_code(thread):
        return True
    with open(f"/proc/{thread}/maps", errors="replace") as file:
        mappings = [line.split()[:5] for line in file]
    spans = {inode: span for span, mode, _, dev, inode in mappings if dev == device and "s" in mode}
    for span in spans.values():
        start, end = (int(address, 16) for address in span.split("-"))
        try:
            os.close(os.open(f"/proc/{thread}/map_files/{start:x}-{end:x}", os.O_RDONLY))
        except FileNotFoundError:
            # Another thread has unmapped it, which wrote it back.
            continue
    return True


class LockHelper:
    """Answers on the serial port `port`."""

    def __init__(self, port: str) -> None:
        self.fd = os.open(port, os.O_RDWR)
        self._device = _device_of_shares()
        self._unfinished = ""

    def _answer(self, word: str, thread: str) -> bool:
        try:
            return _refresh(thread, self._device) if word == "refresh" else _is_interrupted(thread)
        except OSError:
            return False

    def serve(self) -> None:
        """Answers the questions that have arrived."""
        *lines, self._unfinished = (self._unfinished + os.read(self.fd, 4096).decode()).split("\n")
        for line in lines:
            match line.split():
                case [number, word, thread]:
                    os.write(self.fd, f"{number} {self._answer(word, thread):d}\n".encode())
