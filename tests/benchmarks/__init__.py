# SPDX-License-Identifier: GPL-2.0
"""The benchmarks of `make bench`."""
