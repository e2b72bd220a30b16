/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What Documentation/pvrdma-extensions.rst adds to the interface of a PVRDMA
 * device. Use a feature only after the device has agreed to it.
 */

#ifndef _RDMA_VMW_PVRDMA_EXT_H
#define _RDMA_VMW_PVRDMA_EXT_H

#include <linux/bits.h>
#include <linux/types.h>
#include <rdma/vmw_pvrdma-abi.h>

/* That header is private to the driver's directory. */
#ifndef __PVRDMA_DEV_API_H__
#error "include pvrdma_dev_api.h first"
#endif

/* A feature word: caps.device_cap_flags2, and PVRDMA_REG_EXT_FEATURES. */
#define PVRDMA_EXT_MAGIC_MASK		GENMASK(31, 16)
#define PVRDMA_EXT_MAGIC		(0x5258U << 16)

#define PVRDMA_EXT_COUNTERS		BIT(0)
#define PVRDMA_EXT_LARGE_FAST_REG	BIT(1)
#define PVRDMA_EXT_SOURCE_GID		BIT(2)
#define PVRDMA_EXT_LOOPBACK		BIT(3)
#define PVRDMA_EXT_UC			BIT(4)
#define PVRDMA_EXT_QUIET_DOORBELLS	BIT(5)
#define PVRDMA_EXT_LINK			BIT(6)
#define PVRDMA_EXT_KERNEL_SRQ		BIT(7)
#define PVRDMA_EXT_LARGE_MR		BIT(8)
#define PVRDMA_EXT_CQ_VECTORS		BIT(9)

/* Registers, which exist only if the capabilities have the magic value. */
#define PVRDMA_REG_EXT_FEATURES		0x28	/* R/W: The features in use. */
#define PVRDMA_REG_EXT_FAST_REG_PAGES	0x2c	/* R: Most pages in a FRMR. */
#define PVRDMA_REG_EXT_LINK_MTU		0x30	/* W: The NIC's, in bytes. */
#define PVRDMA_REG_EXT_MR_PAGES		0x34	/* R: Most pages in a region. */
#define PVRDMA_REG_EXT_CQ_VECTORS	0x38	/* R: Most completion vectors. */

/* Counters */

#define PVRDMA_CMD_QUERY_COUNTERS	PVRDMA_EXT_MAGIC

/* The response slot must have room for this many values. */
#define PVRDMA_MAX_COUNTERS		64

enum pvrdma_counter {
	PVRDMA_COUNTER_TX_PACKETS,
	PVRDMA_COUNTER_TX_BYTES,
	PVRDMA_COUNTER_RX_PACKETS,
	PVRDMA_COUNTER_RX_BYTES,
	PVRDMA_COUNTER_LOOPBACK_PACKETS,
	PVRDMA_COUNTER_LOOPBACK_BYTES,
	PVRDMA_COUNTER_LOOPBACK_BY_FLAG,
	PVRDMA_COUNTER_LOOPBACK_BY_MAC,
	PVRDMA_COUNTER_RETRANSMITTED_PACKETS,
	PVRDMA_COUNTER_ACK_TIMEOUTS,
	PVRDMA_COUNTER_RNR_NAKS_SENT,
	PVRDMA_COUNTER_RNR_NAKS_RECEIVED,
	PVRDMA_COUNTER_SEQUENCE_NAKS_SENT,
	PVRDMA_COUNTER_SEQUENCE_NAKS_RECEIVED,
	PVRDMA_COUNTER_DUPLICATE_REQUESTS,
	PVRDMA_COUNTER_RX_DROP_MALFORMED,
	PVRDMA_COUNTER_RX_DROP_ICRC,
	PVRDMA_COUNTER_RX_DROP_UNKNOWN_QP,
	PVRDMA_COUNTER_RX_DROP_QP_STATE,
	PVRDMA_COUNTER_RX_DROP_ADDRESS,
	PVRDMA_COUNTER_RX_DROP_PKEY,
	PVRDMA_COUNTER_RX_DROP_QKEY,
	PVRDMA_COUNTER_RX_DROP_NO_RECEIVE,
	PVRDMA_COUNTER_RX_DROP_SEQUENCE,
	PVRDMA_COUNTER_RX_DROP_ACCESS,
	PVRDMA_COUNTER_TX_DROP_LINK,
	PVRDMA_COUNTER_TX_DROP_MTU,
	PVRDMA_COUNTER_RX_DROP_MTU,
	PVRDMA_NUM_COUNTERS
};

struct pvrdma_cmd_query_counters {
	struct pvrdma_cmd_hdr hdr;
};

struct pvrdma_cmd_query_counters_resp {
	struct pvrdma_cmd_resp_hdr hdr;
	u32 count;	/* A device can have more values than these, or fewer. */
	u32 reserved;
	u64 values[PVRDMA_NUM_COUNTERS];
};

/* Source GIDs and completion vectors */

/* The reserved bytes of struct pvrdma_cmd_create_cq. */
struct pvrdma_cq_options {
	u16 cqe_size;	/* 64 or 128. 0 means 64. */
	u16 flags;
};

#define PVRDMA_CQ_SOURCE_GID		BIT(0)
#define PVRDMA_CQ_VECTOR_SHIFT		8
#define PVRDMA_CQ_VECTOR_MASK		GENMASK(15, PVRDMA_CQ_VECTOR_SHIFT)

struct pvrdma_large_cqe {
	struct pvrdma_cqe base;
	u8 sgid[16];	/* Valid if wc_flags has PVRDMA_WC_WITH_SOURCE_GID. */
	u64 reserved[6];
};

#define PVRDMA_WC_WITH_SOURCE_GID	BIT(7)

#define PVRDMA_MAX_CQ_VECTORS		30

/*
 * From this offset on, the shared region has a struct pvrdma_ring_page_info for
 * each completion vector but the first. A num_pages of 0 ends a shorter list.
 */
#define PVRDMA_NOTIFICATION_RINGS_OFFSET	512

/* Loopback: in reserved[0] of struct pvrdma_av. */
#define PVRDMA_AV_LOOPBACK		BIT(0)

/*
 * Quiet doorbells: offsets in the page of a queue's indices. While the u32 there
 * is not 0, the ring needs no doorbell.
 */
#define PVRDMA_QUIET_SEND_OFFSET	64
#define PVRDMA_QUIET_RECEIVE_OFFSET	128

/* The link */

/* In place of the VLAN of a GID that has none. 0 says the same. */
#define PVRDMA_NO_VLAN			0xfff

struct pvrdma_cmd_create_link_bind {
	struct pvrdma_cmd_create_bind base;
	u8 mac[6];	/* Of the GID's interface, or 0 for the port's. */
	u8 reserved[2];
};

/* The service level, in sl_tclass_flowlabel of struct pvrdma_av. */
#define PVRDMA_AV_SL_MASK		GENMASK(31, 28)

/* With PVRDMA_WC_WITH_VLAN, struct pvrdma_cqe has the VLAN here as a u16. */
#define PVRDMA_CQE_VLAN_OFFSET		58

/* Large regions: the most pages in a directory of three levels. */
#define PVRDMA_DEEP_DIR_MAX_PAGES	(512 * PVRDMA_PAGE_DIR_MAX_PAGES)

#endif /* _RDMA_VMW_PVRDMA_EXT_H */
