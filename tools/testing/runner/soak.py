# SPDX-License-Identifier: GPL-2.0
"""The long runs of `make soak`. Their names differ from those in suites.py, as logs go by name."""

from . import faults
from .guest import Guest
from .load import on_busy_host

_GUESTS = [
    Guest("soak-cycles", "one-provider cycles", soak=True, timeout=3600),
]

_WAKEUPS = Guest("soak-wakeups", "wakeups", options=("--cpus=2",), soak=True, timeout=7200)

SUITES = [
    on_busy_host(_WAKEUPS.suite()),
    *(guest.suite() for guest in _GUESTS),
    *faults.SOAK,
]
