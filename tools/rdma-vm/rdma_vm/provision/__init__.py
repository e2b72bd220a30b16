# SPDX-License-Identifier: GPL-2.0
"""Makes what guests are made from: roots, kernels, modules and programs."""
