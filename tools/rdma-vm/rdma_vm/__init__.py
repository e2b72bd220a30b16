# SPDX-License-Identifier: GPL-2.0
"""Builds the toolchain, kernels and modules, and boots guests with them."""

VERSION = "0.1.0"
