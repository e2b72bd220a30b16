# SPDX-License-Identifier: GPL-2.0
"""Failures that the user can act on."""


class SetupError(Exception):
    """A step cannot go on. The message names the cause and the remedy."""
