/* SPDX-License-Identifier: GPL-2.0 */
/* A UD queue pair on the first RDMA device, with room for one message. Any failure is fatal. */
#ifndef ENDPOINT_H
#define ENDPOINT_H

#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

#define TEXT_SIZE 256

struct endpoint {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *send_cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct {
		struct ibv_grh header;
		char text[TEXT_SIZE];
	} inbox;
};

/* For calls that return an object, and for those that return an error. */
#define NEED(call) ({ typeof(call) it = (call); if (!it) err(1, "%s", #call); it; })
#define CHECK(call) do { errno = (call); if (errno) err(1, "%s", #call); } while (0)

void open_device(struct endpoint *self);
void start_qp(struct endpoint *self, struct ibv_cq *recv_cq);
void post_receive(struct endpoint *self);
/* Returns NULL if no GID of ours is of the same kind as @gid, or if that cannot be reached. */
struct ibv_ah *try_create_ah(struct endpoint *self, const union ibv_gid *gid);
/* Returns once it is sent. */
void send_text(struct endpoint *self, struct ibv_ah *ah, uint32_t qp_number, const char *text);

#endif
