# SPDX-License-Identifier: GPL-2.0
"""Runs guests, from what `provision` has made."""
