# SPDX-License-Identifier: GPL-2.0
"""The project's version."""

VERSION = "0.1.0"
