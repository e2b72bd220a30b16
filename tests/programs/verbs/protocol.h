/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A case drives two ends, each a process that serves these requests. Both run
 * the same binary, so structures cross the socket as they are.
 */
#ifndef PROTOCOL_H
#define PROTOCOL_H

#include <net/ethernet.h>

#include "rdma.h"

#define NETDEV		"eth0"
#define MAX_SPANS	4
#define MAX_QPS		2
#define QUEUE_DEPTH	16
#define INLINE_SIZE	16
#define MAX_WINDOWS	2
#define PEEK_SIZE	40

/* A scatter list, as offsets into an end's memory. */
struct layout {
	int count;
	struct span {
		uint32_t offset;
		uint32_t length;
	} span[MAX_SPANS];
};

/* A memory region. Work requests address offset 0 of the memory as @base. */
struct region {
	int index;
	uint64_t base;
	uint32_t lkey;
	uint32_t rkey;
};

struct identity {
	union ibv_gid gid;
	uint8_t mac[ETH_ALEN];
	uint32_t mtu;
	uint8_t gid_index;
	bool roce_v1;
	enum provider provider;
	bool is_rxe;
};

/* For XRC the type is that of the initiator, and the end with the SRQ is the target. */
struct setup {
	enum ibv_qp_type type;
	uint32_t memory;
	uint64_t guard_seed;
	int qps;
	int sges;
	bool srq;
	/* That SRQ is in another XRC domain than the target. */
	bool foreign_srq;
	uint32_t inline_size;
	uint32_t create_flags;
	/* Requests go through ibv_wr_*(). */
	bool builder;
};

struct registration {
	struct span span;
	int access;
	bool other_pd;
	uint64_t iova;		/* 0: the virtual address */
};

struct window {
	int index;
	uint32_t rkey;
};

struct work {
	uint64_t id;
	struct layout layout;
	struct region region;
	/* The rest is for the send queue. */
	enum ibv_wr_opcode opcode;
	unsigned int flags;
	uint32_t imm;		/* or the key to invalidate */
	uint64_t remote_addr;
	uint32_t rkey;
	uint64_t compare_add;
	uint64_t swap;		/* or what an atomic write stores */
	uint32_t qkey;
	uint32_t srq_number;
	/* A bind gives this window these rights to the layout's one span, under its key. */
	struct window window;
	int access;
	/* A flush's range is as long as that span. */
	uint8_t placement;
	uint8_t selectivity;
};

struct pattern {
	struct layout layout;
	uint64_t seed;
};

struct bytes {
	struct span span;
	uint8_t data[PEEK_SIZE];
};

struct frame {
	uint32_t length;
	uint8_t data[160];
};

/* What to change in a PVRDMA address vector, where the provider would not. */
struct tampering {
	uint8_t gid_index;
	bool loopback_bit;
	uint8_t dmac[ETH_ALEN];		/* zero: as it is */
};

/* An address handle to make through the kernel, and the room for the driver's answer. */
struct kernel_ah {
	union ibv_gid dgid;
	uint8_t sgid_index;
	uint16_t answer_size;
};

struct group {
	union ibv_gid gid;
	uint8_t sgid_index;
	bool through_cm;
};

enum queue { SEND_QUEUE, RECV_QUEUE };

enum op {
	OP_IDENTIFY,
	OP_SETUP,
	OP_REGISTER,
	OP_DEREGISTER,
	OP_CREATE_WINDOW,
	OP_DESTROY_WINDOW,
	OP_CONNECT,
	OP_SET_STATE,
	OP_GET_STATE,
	OP_SRQ_LIMIT,
	OP_POST_SEND,
	OP_POST_RECV,
	OP_POLL,
	OP_ARM,
	OP_CQ_EVENT,
	OP_ASYNC_EVENT,
	OP_FILL,
	OP_EXPECT,
	OP_POKE,
	OP_EXPECT_BYTES,
	OP_PEEK,
	OP_VERIFY,
	OP_INJECT,
	OP_COUNTER,
	OP_TAMPER,
	OP_KERNEL_AH,
	OP_JOIN,
	OP_LEAVE,
	OP_AIM_AT_GROUP,
	OP_IP_JOIN,
	OP_IP_SEND,
	OP_IP_RECEIVE,
};

struct request {
	enum op op;
	int qp;
	enum queue queue;
	int wait_ms;
	union {
		int value;
		struct setup setup;
		struct registration registration;
		struct ibv_qp_attr path;
		struct work work;
		struct pattern pattern;
		struct bytes bytes;
		struct frame frame;
		char counter[32];
		struct tampering tampering;
		struct kernel_ah kernel_ah;
		struct group group;
	};
};

struct reply {
	char error[256];	/* empty on success */
	bool found;		/* a completion or an event came in time */
	union {
		int value;
		struct identity identity;
		uint64_t count;
		struct numbers {
			uint32_t qp[MAX_QPS];
			uint32_t srq;
		} numbers;
		struct window window;
		struct region region;
		struct ibv_wc wc;
		struct bytes bytes;
	};
};

bool read_all(int fd, void *buffer, size_t size);
bool write_all(int fd, const void *buffer, size_t size);

/* Serves requests on @fd until it closes, and returns an exit status. */
int serve(int fd, int gid_index);

#endif
