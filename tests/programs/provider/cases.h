/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CASES_H
#define CASES_H

#include <infiniband/pvrdmadv.h>

#include "pair.h"
#include "runner.h"

/* The depth of a pair's work queues. Its CQs have twice as many entries. */
#define DEPTH	16
#define WORD	8

#define OPEN_PAIR(...)	open_pair(open_device(), (struct pair_options){ __VA_ARGS__ })

/* Each takes a call, which must return that error, or else NULL with errno set to it. */
#define REFUSES(error, call)	refused(error, call, #call)
#define CANNOT_CREATE(error, call)	refused(error, (call) ? 0 : errno, #call)

void refused(int wanted, int error, const char *call);

/* The next completion, which must be a success, and that of the request @id. */
struct ibv_wc expect_id(struct pair *pair, struct ibv_cq *cq, uint64_t id);
void expect_empty(struct pair *pair, struct ibv_cq *cq);

/* A numbered message is word @id of the region's first half, and goes to that of the second. */
uint64_t *outbox(struct pair *pair, uint64_t id);
uint64_t *inbox(struct pair *pair, uint64_t id);
/* Fills the word, and returns it. */
struct ibv_sge numbered_source(struct pair *pair, uint64_t id);
struct ibv_sge numbered_target(struct pair *pair, uint64_t id);
void receive_numbered(struct pair *pair, uint64_t id);
void send_numbered(struct pair *pair, uint64_t id);
void expect_numbered(struct pair *pair, uint64_t id);
/* Sends @count from @first on, and leaves their completions in the receiver's CQ. */
void deliver_numbered(struct pair *pair, uint64_t first, int count);
/* The first makes an XRC SRQ that has this one receive, and returns the number for the second. */
uint32_t receive_by_xrc(struct pair *pair, struct ibv_xrcd *xrcd, uint64_t id);
void send_by_xrc(struct pair *pair, struct ibv_qp *qp, uint32_t srq, uint64_t id);

/* Returns how a write of @pair's first word to @target ends, and connects the pair again. */
enum ibv_wc_status try_write(struct pair *pair, struct ibv_sge target);

/* Soft-RoCE has what these need too, and so judges the cases themselves. */
void posting_cases(enum provider provider);
void completion_cases(enum provider provider);
void resizing_cases(enum provider provider);
void thread_cases(enum provider provider);

void region_cases(void);
void domain_cases(void);
void sharing_cases(void);
void direct_cases(void);
void doorbell_cases(void);
void refusal_cases(void);

/* Too slow for the debug kernel. */
void slow_cases(void);
/* For a device without the extensions that guest/groups/provider.sh names. */
void lacking_cases(void);
/* For a device that our provider must leave to the stock one. */
void aside_cases(void);

/* Uses each of the driver's commands for processes, and prints the first that fails, or "works". */
void victim(void);
/* Holds each new kind of object through a rendezvous(). It then destroys them, if @tidy. */
void hold(bool tidy);

/* Returns how many doorbells @posts writes took. */
int count_doorbells(int posts);

#endif
