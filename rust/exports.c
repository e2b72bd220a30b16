// SPDX-License-Identifier: GPL-2.0
/*
 * Exports what the rdma crate defines: its Rust symbols and their helpers for
 * drivers, and its C interface for consumers.
 */

#include <linux/export.h>
#include <rdma/ib_source_gid.h>

#define EXPORT_SYMBOL_RUST_GPL(sym) extern int sym; EXPORT_SYMBOL_GPL(sym)

#include "exports_generated.h"

EXPORT_SYMBOL_GPL(ib_create_source_gid_cq);
EXPORT_SYMBOL_GPL(ib_poll_source_gid_cq);
