/* SPDX-License-Identifier: GPL-2.0 */
/* What a case can do to an end. Each call fails the case unless it succeeds. */
#ifndef END_H
#define END_H

#include "protocol.h"

#define SMALL_MEMORY	(64 << 10)

struct end {
	const char *name;
	int fd;
	struct identity identity;
	uint32_t qpn[MAX_QPS];
	uint32_t srq_number;
	int qp;			/* the one that calls act on */
	struct region all;	/* all the memory, with all rights */
};

/* Requests go from @requester to @responder. */
extern struct end *requester, *responder;

void pair_up(struct end *from, struct end *to);

struct reply call(struct end *end, struct request request);
/* The request must fail, with @reason in its error. */
void expect_refusal(struct end *end, struct request request, const char *reason);

#define REQUEST(...)	((struct request){ .op = __VA_ARGS__ })
#define CALL(end, ...)	call(end, REQUEST(__VA_ARGS__))

void check_equal(const char *what, uint64_t got, uint64_t wanted);

void identify(struct end *end);

/* Gives one end new objects and memory. */
void create_end(struct end *end, struct setup setup);
/* Gives both ends new objects and memory; QP n is meant for the other's QP n. */
void create_pair(struct setup setup);
struct ibv_qp_attr default_path(void);
/* Returns @path, leading from @end to the other. */
struct ibv_qp_attr route(struct end *end, struct ibv_qp_attr path);
void connect_end(struct end *end, struct ibv_qp_attr path);
void connect_pair(struct ibv_qp_attr path);
void open_pair(enum ibv_qp_type type, uint32_t memory);

void use_qp(int index);

struct region register_region(struct end *end, struct registration registration);
void deregister_region(struct end *end, struct region region);
void set_state(struct end *end, enum ibv_qp_state state);
void expect_state(struct end *end, enum ibv_qp_state state);
void set_srq_limit(struct end *end, int limit);

/* @length bytes at @offset: in one piece, or in uneven ones with gaps between. */
struct layout contiguous(uint32_t offset, uint32_t length);
struct layout scattered(uint32_t offset, uint32_t length);

void fill_data(struct end *end, struct layout layout, uint64_t seed);
void expect_data(struct end *end, struct layout layout, uint64_t seed);
void store_word(struct end *end, uint32_t offset, uint64_t word);
void expect_word(struct end *end, uint32_t offset, uint64_t word);
/* Returns bytes that the device chose, and stops guarding them. */
struct bytes accept_bytes(struct end *end, struct span span);
/* Compares all the memory of both ends with what it should hold. */
void verify_memory(void);

/* A signalled request on @layout, which targets @remote_offset at the responder. */
struct work request_for(enum ibv_wr_opcode opcode, uint64_t id, struct layout layout,
			uint32_t remote_offset);
void post_send(struct end *end, struct work work);
void post_recv_in(struct end *end, uint64_t id, struct layout layout, struct region region);
void post_recv(struct end *end, uint64_t id, struct layout layout);
/* Sends one small message with @flags, and checks that it completes at both ends. */
void exchange(uint64_t id, unsigned int flags);

struct ibv_wc expect_status(struct end *end, enum queue queue, uint64_t id,
			    enum ibv_wc_status status);
/* Posts @work, which must fail with @status and take the QP with it. */
void expect_failure(struct work work, enum ibv_wc_status status);
struct ibv_wc expect_sent(const struct work *work);
struct ibv_wc expect_received(uint64_t id, const struct work *sent, uint32_t length);
void expect_no_completion(struct end *end, enum queue queue);

void arm(struct end *end, enum queue queue, bool solicited_only);
void expect_cq_event(struct end *end, enum queue queue);
void expect_no_cq_event(struct end *end);
void expect_async_event(struct end *end, enum ibv_event_type type);
void expect_no_async_event(struct end *end, enum ibv_event_type type);

uint64_t counter(struct end *end, const char *name);

#endif
