# SPDX-License-Identifier: GPL-2.0
"""What runs inside the guest. It imports little, as each import is slow under emulation."""
