# SPDX-License-Identifier: GPL-2.0
"""Waiting for a guest, in a way that ends when any guest is lost."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from rdma_vm.errors import GuestError


class Watch:
    """What the threads of one cluster share. `explain` raises the error for a loss."""

    def __init__(self, explain: Callable[[], None]) -> None:
        self._explain = explain
        self._changed = threading.Condition()
        # The name of the first guest that stopped unasked, and the cause if we know it.
        self.loss: tuple[str, str] | None = None
        self.halted = False

    @contextlib.contextmanager
    def change(self) -> Iterator[None]:
        """Has every waiter look again, once the block has changed something."""
        with self._changed:
            yield
            self._changed.notify_all()

    def lose(self, name: str, cause: str = "") -> None:
        """Ends every wait, now and later."""
        with self.change():
            self.loss = self.loss or (name, cause)

    def wait(self, done: Callable[[], object], seconds: float | None) -> bool:
        """Returns whether `done` came true in time."""
        with self._changed:
            self._changed.wait_for(lambda: self.loss or self.halted or done(), seconds)
            if done():
                return True
        if self.loss:
            self._explain()
        if self.halted:
            raise GuestError("the guests were halted")
        return False
