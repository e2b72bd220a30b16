# SPDX-License-Identifier: GPL-2.0
"""Sphinx's settings. `make docs` adds the version."""

project = "rust-rdma"
highlight_language = "none"
# Two dashes begin an option.
smartquotes = False

html_show_copyright = False
html_theme_options = {"page_width": "70em", "description": "RDMA drivers for Linux in safe Rust"}

man_pages = [
    ("rdma-vm", "rdma-vm", "run a command in a guest that has an RDMA device", "", 1),
    ("rdma-emu", "rdma-emu", "emulate an RDMA device for QEMU", "", 1),
    ("man/pvrdmadv", "pvrdmadv", "direct verbs of the PVRDMA provider", "", 7),
    ("man/pvrdmadv_create_cq", "pvrdmadv_create_cq", "learn who sent each message", "", 3),
    ("man/pvrdmadv_query_ah", "pvrdmadv_query_ah", "learn where an address handle leads", "", 3),
    ("man/pvrdmadv_query_device", "pvrdmadv_query_device", "query a PVRDMA device", "", 3),
]
