# SPDX-License-Identifier: GPL-2.0
"""This project's chores, which `rdma_vm` never imports."""
