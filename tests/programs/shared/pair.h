/* SPDX-License-Identifier: GPL-2.0 */
/* Queue pairs on one device that talk to each other. */
#ifndef PAIR_H
#define PAIR_H

#include "rdma.h"

/* RC, or UD on a device that has no connections. */
enum ibv_qp_type usual_type(const struct device *device);
struct ibv_qp_attr own_path(const struct device *device, uint8_t rnr_timer);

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
	uint32_t inline_size;
	uint64_t send_ops;
	/* All queues are in a parent domain with these attributes, and the pair's PD. */
	const struct ibv_parent_domain_init_attr *parent;
	/* The pair takes this over. */
	struct ibv_cq *recv_cq;
};

/* Each queue pair has a CQ of its own. Both are in one PD, with the region. */
struct pair {
	struct device *device;
	/* If the first is a parent domain, the second is the PD within. */
	struct ibv_pd *pd, *inner_pd;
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
/* A QP in the pair's PD and on both of its CQs, or NULL. */
struct ibv_qp *try_extra_qp(const struct pair *pair, enum ibv_qp_type type, struct ibv_srq *srq,
			    struct ibv_qp_cap cap);

/* Posts a receive and a send, for a message whose size and bytes follow from @seed. */
void start_message(struct pair *pair, uint64_t seed);
/* Returns false if the message failed or the device was lost. Wrong data fails the trial. */
bool finish_message(struct pair *pair, uint64_t seed);
void exchange(struct pair *pair, uint64_t seed);

#endif
