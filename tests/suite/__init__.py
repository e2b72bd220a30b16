# SPDX-License-Identifier: GPL-2.0
"""What runs a suite whose cases are in a guest, or in another program."""
