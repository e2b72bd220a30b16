/* SPDX-License-Identifier: GPL-2.0 */
/* Creating and destroying the device's objects. */
#ifndef OBJECTS_H
#define OBJECTS_H

#include "uverbs.h"

struct object {
	uint32_t handle;
	/* Its number in the journal. */
	uint32_t id;
};

struct kind {
	const char *name;
	/* Creates a plain one, on the parents below. */
	int (*create)(struct object *object);
	uint32_t destroy;
	/* Of the response to that command. */
	size_t response_size;
};

enum { PD, XRCD, MW, AH, MR, CQ, SRQ, QP, KINDS };

extern const struct kind kinds[KINDS];

/* Each case begins with these, and with an empty journal. */
extern struct object pd, cq, xrcd;

void create_parents(void);
bool is_roce(void);

/* Creates a plain object, and empties the journal. */
struct object make(int kind);

typedef int transport(uint32_t command, struct bytes in, struct bytes out);
int destroy(int kind, struct object object, transport *through);

/* Fills @object from a command that has just returned @error, and returns that. */
int adopt(struct object *object, int error, const uint32_t *handle);

/* These return the core's response in the variable of their name. */
extern struct ib_uverbs_reg_mr_resp created_mr;
extern struct ib_uverbs_ex_create_cq_resp created_cq;
extern struct ib_uverbs_create_srq_resp created_srq;
extern struct ib_uverbs_create_qp_resp created_qp;

int create_mr(struct object *mr, void *memory, size_t len, uint32_t access);
int create_cq(struct object *object, struct ib_uverbs_ex_create_cq command);
int create_srq(struct object *srq, enum ibv_srq_type type);
/* @domain is a PD, or the XRC domain of a target. Its events carry QP_COOKIE. */
int create_qp(struct object *qp, enum ibv_qp_type type, struct object domain, struct object *srq);
int create_xrcd(struct object *object, int fd);
int create_ah(struct object *ah, uint8_t port);
struct object create_comp_counter(void);
int attach_comp_counter(struct object counter, struct object qp, uint32_t events);

#define QP_COOKIE	0xc00c1e

int init_qp(struct object qp, uint8_t port);
/* Joins or leaves the group ff0e::1. */
int multicast(uint32_t command, struct object qp, uint16_t lid);

/* Maps the queue of the queue pair that the last command created. */
struct queue *map_queue(void);
int ring(struct object qp);

#endif
