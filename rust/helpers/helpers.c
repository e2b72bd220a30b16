// SPDX-License-Identifier: GPL-2.0
/*
 * Functions for the macros and inline functions that the abstractions need.
 * This file is also bindgen's input, which drops the prefix from their names.
 */

#include <linux/dma-mapping.h>
#include <linux/netdevice.h>
#include <linux/pci.h>
#include <linux/ratelimit.h>
#include <linux/rtnetlink.h>
#include <linux/timer.h>
#include <linux/vmalloc.h>
#include <net/netlink.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/iter.h>
#include <rdma/rdma_netlink.h>
#include <rdma/restrack.h>
#include <rdma/uverbs_ioctl.h>

__diag_push();
__diag_ignore_all("-Wmissing-prototypes", "Only Rust calls the helpers");
__diag_ignore_all("-Wmissing-declarations", "Only Rust calls the helpers");

#include "base.c"
#include "net.c"
#include "verbs.c"

__diag_pop();
