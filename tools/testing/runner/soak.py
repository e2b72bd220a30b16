# SPDX-License-Identifier: GPL-2.0
"""The long runs of `make soak`. Their names differ from those in suites.py, as logs go by name."""

from . import faults
from .guest import Guest

_GUESTS = [
    Guest("soak-cycles", "one-provider cycles", soak=True, timeout=3600),
]

SUITES = [
    *(guest.suite() for guest in _GUESTS),
    *faults.SOAK,
]
