/* SPDX-License-Identifier: GPL-2.0 */
/* The first RDMA device, and queue pairs on it that talk to each other. */
#ifndef DEVICE_H
#define DEVICE_H

#include <infiniband/verbs.h>
#include <stdatomic.h>

#include "base.h"

#define PORT		1
#define REMOTE_ACCESS	(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | \
			 IBV_ACCESS_REMOTE_ATOMIC)

struct device {
	struct ibv_context *context;
	struct ibv_device_attr limits;
	struct ibv_port_attr port;
	struct ibv_ah_attr own_address;
	/* RC, or UD on a device that has no connections. */
	enum ibv_qp_type type;
	atomic_long events;
	atomic_bool lost;
};

struct device *open_device(void);
void close_device(struct device *device);
/* Takes in the asynchronous events, and tells whether one was IBV_EVENT_DEVICE_FATAL. */
bool is_lost(struct device *device);
/* Sends a command to the device, which comes after all earlier doorbells. */
void run_command(struct device *device);

/* Returns the first of our mappings of the device's registers after @after, or NULL. */
void *next_register_mapping(const void *after);

/* Pages, and a region with all rights. */
struct ibv_mr *create_region(struct device *device, struct ibv_pd *pd, size_t size);
void destroy_region(struct ibv_mr *mr);
struct ibv_sge span(const struct ibv_mr *mr, size_t offset, uint32_t length);

/* Codes for the delay after an RNR NAK. */
#define RNR_10_US	1
#define RNR_1_MS	13
#define RNR_328_MS	30

/* Takes a queue pair from reset to RTS, with endless RNR retries. */
void connect_qp(struct device *device, struct ibv_qp *qp, uint32_t peer, uint8_t rnr_timer);
int set_state(struct ibv_qp *qp, enum ibv_qp_state state);
enum ibv_qp_state state_of(struct ibv_qp *qp);

/* Requests are signalled. An atomic adds 1. */
void post_send(struct ibv_qp *qp, enum ibv_wr_opcode opcode, struct ibv_sge local,
	       struct ibv_sge remote);
void post_recv(struct ibv_qp *qp, struct ibv_sge local);

/* Returns false if the device was lost first. */
bool next_completion(struct device *device, struct ibv_cq *cq, struct ibv_wc *wc);
void expect_status(struct device *device, struct ibv_cq *cq, enum ibv_wc_status status);

/* Zero stands for a default. */
struct pair_options {
	enum ibv_qp_type type;
	int depth;
	int sges;
	uint8_t rnr_timer;
	bool srq;
};

/* Each queue pair has a CQ of its own. Both are in one PD, with the region. */
struct pair {
	struct device *device;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_srq *srq;
	struct ibv_qp *sender, *receiver;
	struct ibv_ah *ah;
	struct ibv_mr *mr;
};

/* The size of a pair's region, and of each half. */
#define PAIR_MEMORY	(2 * PAIR_HALF)
#define PAIR_HALF	(4 * PAGE)

struct pair open_pair(struct device *device, struct pair_options options);
void close_pair(struct pair *pair);

/* Posts a receive and a send, for a message whose size and bytes follow from @seed. */
void start_message(struct pair *pair, uint64_t seed);
/* Returns false if the message failed or the device was lost. Wrong data fails the trial. */
bool finish_message(struct pair *pair, uint64_t seed);
void exchange(struct pair *pair, uint64_t seed);

#endif
