# SPDX-License-Identifier: GPL-2.0
"""Other people's RDMA programs, between two guests. See Documentation/middleware.rst."""
