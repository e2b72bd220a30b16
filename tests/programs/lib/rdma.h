/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Brings up queue pairs on the first RDMA device. A function named try_*() returns NULL or an
 * errno, for cases that expect a refusal. The others call fail().
 */
#ifndef RDMA_H
#define RDMA_H

#include <infiniband/verbs.h>
#include <stdatomic.h>

#include "base.h"

#define PORT		1
/* Where rdma-vm puts a guest's addresses in the GID table. */
#define IPV4_GID	1
#define IPV6_GID	2
#define QKEY		0x11223344
/* What comes before the data of a UD message. */
#define GRH_SIZE	40
#define QPT_SRD		IBV_QPT_DRIVER
#define REMOTE_ACCESS	(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | \
			 IBV_ACCESS_REMOTE_ATOMIC)
#define FULL_ACCESS	(IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)

/* Codes for the delay after an RNR NAK, and for how often to try again. */
#define RNR_10_US	1
#define RNR_1_MS	13
#define RNR_328_MS	30
#define RNR_ENDLESS	7

/* device.c */

/* The library that drives a device. The stock one is rdma-core's for PVRDMA. */
enum provider { OTHER_PROVIDER, STOCK_PROVIDER, RUST_PROVIDER, RXE_PROVIDER };

struct device {
	struct ibv_context *context;
	struct ibv_device_attr limits;
	struct ibv_port_attr port;
	struct ibv_ah_attr own_address;
	/* RoCE has RC and UD. The other kind is EFA, with SRD and UD. */
	bool is_roce;
	enum provider provider;
	/* What is_lost() has seen. */
	atomic_long events;
	atomic_bool lost;
};

/* Each call makes a context of its own. */
struct device *open_device(void);
void close_device(struct device *device);
/* Sends a command to the device, which comes after all earlier doorbells. */
void run_command(struct device *device);
/* Returns the first of our mappings of the device's registers after @after, or NULL. */
void *next_register_mapping(const void *after);

union ibv_gid parse_gid(const char *text);
struct ibv_ah_attr address_of(union ibv_gid gid, int sgid_index);

/* A region with zeroed pages of its own. */
struct ibv_mr *map_region(struct ibv_pd *pd, size_t size, int access);
void unmap_region(struct ibv_mr *mr);
struct ibv_sge span(const struct ibv_mr *mr, size_t offset, uint32_t length);

/* qp.c */

/* Sets comp_mask. Without flags or an XRC domain, the QP comes from plain ibv_create_qp(). */
struct ibv_qp *try_create_qp(struct ibv_qp_init_attr_ex attr);
/* A domain of its own if @fd is -1, or else that of the file. */
struct ibv_xrcd *try_open_xrcd(struct ibv_context *context, int fd);
struct ibv_srq *create_xrc_srq(struct ibv_pd *pd, struct ibv_xrcd *xrcd, struct ibv_cq *cq,
			       struct ibv_srq_attr size);
/* Attributes with all remote rights and patient retries, for the caller to adjust. */
struct ibv_qp_attr path_to(struct ibv_ah_attr address, enum ibv_mtu mtu);
/* Takes a QP from reset to RTS, with the parts of @path that its type has. */
int try_start_qp(struct ibv_qp *qp, struct ibv_qp_attr path);
void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer, struct ibv_qp_attr path);
int try_set_state(struct ibv_qp *qp, enum ibv_qp_state state);
enum ibv_qp_state state_of(struct ibv_qp *qp);

void submit_send(struct ibv_qp *qp, struct ibv_send_wr *wr);
void submit_shared_recv(struct ibv_srq *srq, uint64_t id, struct ibv_sge *list, int count);
/* Posts to the QP's SRQ, if it has one. */
void submit_recv(struct ibv_qp *qp, uint64_t id, struct ibv_sge *list, int count);

/* events.c. Events are acknowledged, and a negative @wait_ms has no limit. */

/* Returns whether there was a completion. */
bool poll_cq(struct ibv_cq *cq, struct ibv_wc *wc);
bool is_readable(int fd, int wait_ms);
/* These return NULL or false if no event came in time. */
struct ibv_cq *next_cq_event(struct ibv_comp_channel *channel, int wait_ms);
bool next_async_event(struct device *device, int wait_ms, struct ibv_async_event *event);
/* Takes in the asynchronous events, and tells whether one was IBV_EVENT_DEVICE_FATAL. */
bool is_lost(struct device *device);

#endif
