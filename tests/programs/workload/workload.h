/* SPDX-License-Identifier: GPL-2.0 */
/* Verbs on the first device, between QPs of one process. A call that fails ends the program. */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include "rdma.h"

/* Only a failing run waits this long. */
#define PATIENCE_SECONDS	20

/* The words of a message follow from its number. */
struct message {
	uint64_t word[8];
};

extern struct ibv_context *context;
extern struct ibv_pd *pd;
/* On EFA, where every request names its destination. */
extern struct ibv_ah *self;

void set_up(void);
double now(void);

struct ibv_mr *register_memory(void *memory, size_t size);
struct ibv_mr *create_messages(int count);

/* An RC QP. On EFA, which has none, an SRD QP stands in. */
struct ibv_qp *create_qp(struct ibv_cq *send_cq, struct ibv_cq *recv_cq, struct ibv_srq *srq,
			 int depth);
void connect_qps(struct ibv_qp *a, struct ibv_qp *b);
/* An RC QP that is its own partner. */
struct ibv_qp *create_looped_qp(struct ibv_cq *cq, int depth);

/* A request's ID is the address of its message. */
void post_receive(struct ibv_qp *qp, struct ibv_mr *mr, struct message *message);
void post_message(struct ibv_qp *qp, struct ibv_mr *mr, struct message *message, uint64_t number);
/* Returns whether @cq had a completion, which must be a success. */
bool poll_one(struct ibv_cq *cq, struct ibv_wc *wc);
struct ibv_wc busy_wait(struct ibv_cq *cq);
/* Checks the message that @wc completed, and returns its number. */
uint64_t received_number(const struct ibv_wc *wc);
void expect_number(const struct ibv_wc *wc, uint64_t number);

void check_srd_read(void);
void time_round_trips(void);
void time_sends(unsigned long qps);
void time_qps(void);
void time_registration(void);
void hold_qps(void);
void wake_one_sender(unsigned long round_trips);
void wake_sharing_senders(unsigned long round_trips);

#endif
