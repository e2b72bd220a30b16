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
#define PVRDMA_EXT_USER_QUEUES		BIT(10)
#define PVRDMA_EXT_WINDOWS		BIT(11)
#define PVRDMA_EXT_MULTICAST		BIT(12)
#define PVRDMA_EXT_XRC			BIT(13)
#define PVRDMA_EXT_RESHAPE		BIT(14)
#define PVRDMA_EXT_PROMPT_RESPONSES	BIT(15)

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
#define PVRDMA_CQ_EXTENDED		BIT(1)
#define PVRDMA_CQ_TIMESTAMPS		BIT(2)
#define PVRDMA_CQ_VECTOR_SHIFT		8
#define PVRDMA_CQ_VECTOR_MASK		GENMASK(15, PVRDMA_CQ_VECTOR_SHIFT)

struct pvrdma_large_cqe {
	struct pvrdma_cqe base;
	u8 sgid[16];	/* Valid if wc_flags has PVRDMA_WC_WITH_SOURCE_GID. */
	u64 timestamp;	/* Valid if the CQ has PVRDMA_CQ_TIMESTAMPS. */
	u64 reserved[5];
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

/* User queues */

/* In reserved[0] of struct pvrdma_cmd_create_qp. */
#define PVRDMA_QP_EXTENDED		BIT(0)
#define PVRDMA_QP_BLOCK_OWN_MULTICAST	BIT(1)

#define PVRDMA_MAX_INLINE_DATA		944

/* With PVRDMA_CQ_EXTENDED, qp of struct pvrdma_cqe has the number too. */
#define PVRDMA_CQE_QP_NUMBER_SHIFT	32

/* In each doorbell page: the nanoseconds that timestamps count. */
#define PVRDMA_UAR_CLOCK_LOW_OFFSET	16
#define PVRDMA_UAR_CLOCK_HIGH_OFFSET	20

/* There too: after how many empty polls of a CQ to read this again. 0 is never. */
#define PVRDMA_UAR_PAUSE_OFFSET		36

/* There too: what a provider tells a device that has a sanitizer. */
#define PVRDMA_UAR_SANITIZER_OFFSET	24
#define PVRDMA_UAR_NOTE_WORD_OFFSET	28
#define PVRDMA_UAR_NOTE_END_OFFSET	32
#define PVRDMA_MAX_NOTE_WORDS		2048

#define PVRDMA_NOTE_PROCESS		1
#define PVRDMA_NOTE_STACK		2
#define PVRDMA_NOTE_QP_SIZES		3
#define PVRDMA_NOTE_SRQ_SIZE		4
#define PVRDMA_NOTE_CQ_SIZE		5
#define PVRDMA_NOTE_SRQ_POSTED		6
#define PVRDMA_NOTE_DESTROY_REGION	7
#define PVRDMA_NOTE_DESTROY_AH		8
#define PVRDMA_NOTE_DESTROY_QUEUE	9
#define PVRDMA_NOTE_UNPOLLED		10

#define PVRDMA_WQE_MARK_SHIFT		16
#define PVRDMA_AV_HANDLE_OFFSET		2
#define PVRDMA_WATCHED_POSTS		8

#define PVRDMA_WR_FLUSH			32
#define PVRDMA_WR_ATOMIC_WRITE		33
#define PVRDMA_WC_FLUSH			32
#define PVRDMA_WC_ATOMIC_WRITE		33

#define PVRDMA_ACCESS_FLUSH_GLOBAL	BIT(8)
#define PVRDMA_ACCESS_FLUSH_PERSISTENT	BIT(9)

#define PVRDMA_FLUSH_GLOBAL		BIT(0)
#define PVRDMA_FLUSH_PERSISTENT		BIT(1)

/* Operands take the place of wr in struct pvrdma_sq_wqe_hdr. */
struct pvrdma_flush_operands {
	u64 remote_addr;
	u32 rkey;
	u32 length;
	u8 placement;
	u8 whole_region;
	u8 reserved[6];
};

struct pvrdma_atomic_write_operands {
	u64 remote_addr;
	u32 rkey;
	u32 reserved;
	u8 data[8];
};

/* Memory windows */

#define PVRDMA_MR_FLAG_WINDOW_1		BIT(2)
#define PVRDMA_MR_FLAG_WINDOW_2		BIT(3)

struct pvrdma_bind_operands {
	u64 address;
	u64 length;
	u32 key;	/* The window's, from now on. */
	u32 region_key;
	u32 access_flags;
	u32 reserved;
};

/* Multicast */

#define PVRDMA_CMD_ATTACH_GROUP		(PVRDMA_EXT_MAGIC + 1)
#define PVRDMA_CMD_DETACH_GROUP		(PVRDMA_EXT_MAGIC + 2)

#define PVRDMA_MAX_GROUPS		1024
#define PVRDMA_MAX_GROUP_MEMBERS	64

struct pvrdma_cmd_attach_group {
	struct pvrdma_cmd_hdr hdr;
	u32 qp_handle;
	u32 reserved;
	u8 gid[16];
};

struct pvrdma_cmd_detach_group {
	struct pvrdma_cmd_hdr hdr;
	u32 qp_handle;
	u32 reserved;
	u8 gid[16];
};

/* XRC */

#define PVRDMA_SRQT_BASIC		0
#define PVRDMA_SRQT_XRC			1

/* In wc_flags of struct pvrdma_cqe: the completion is an XRC target's. */
#define PVRDMA_WC_XRC			BIT(8)

struct pvrdma_cmd_create_xrc_srq {
	struct pvrdma_cmd_create_srq base;
	u32 domain_handle;	/* A PD that stands for the XRC domain. */
	u32 cq_handle;
};

/* Reshaping */

#define PVRDMA_CMD_MOVE_CQ		(PVRDMA_EXT_MAGIC + 3)
#define PVRDMA_CMD_MOVE_SRQ		(PVRDMA_EXT_MAGIC + 4)
#define PVRDMA_CMD_MODIFY_MR		(PVRDMA_EXT_MAGIC + 5)

struct pvrdma_cmd_move_cq {
	struct pvrdma_cmd_hdr hdr;
	u64 pdir_dma;
	u32 handle;
	u32 depth;
	u32 nchunks;
	u32 reserved;
};

struct pvrdma_cmd_move_srq {
	struct pvrdma_cmd_hdr hdr;
	u64 pdir_dma;
	u32 handle;
	u32 depth;
	u32 nchunks;
	u32 reserved;
};

struct pvrdma_cmd_modify_mr {
	struct pvrdma_cmd_create_mr base;
	u32 mr_handle;
	u32 reserved;
};

#endif /* _RDMA_VMW_PVRDMA_EXT_H */
