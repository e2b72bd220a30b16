// SPDX-License-Identifier: GPL-2.0
/*
 * Exports what the rdma crate defines: its Rust symbols and their helpers for
 * drivers, and the functions of <rdma/ib_source_gid.h> for consumers.
 */

#include <linux/export.h>

#include "exports_generated.h"
