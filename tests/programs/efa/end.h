/* SPDX-License-Identifier: GPL-2.0 */
/* A user context with a QP, and the requests between two of them. */
#ifndef END_H
#define END_H

#include <infiniband/efadv.h>

#include "rdma.h"

#define QUEUE_DEPTH	256
#define MEMORY_SIZE	(3 * MIB)
#define ALL_ACCESS	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)
#define MTU		8192

/* What EFA puts in a completion's vendor_err. */
enum efa_status {
	EFA_OK = 0,
	EFA_FLUSHED = 1,
	EFA_UNSUPPORTED = 3,
	EFA_BAD_AH = 4,
	EFA_BAD_LKEY = 5,
	EFA_BAD_LENGTH = 6,
	EFA_REMOTE_BAD_ADDRESS = 7,
	EFA_REMOTE_ABORT = 8,
	EFA_REMOTE_BAD_QP = 9,
	EFA_REMOTE_RNR = 10,
	EFA_REMOTE_BAD_LENGTH = 11,
	EFA_REMOTE_UNKNOWN_PEER = 14,
	EFA_UNREACHABLE = 15,
};

/* All that a peer needs to know of an end. */
struct card {
	union ibv_gid gid;
	uint64_t address;
	uint32_t qpn;
	uint32_t rkey;
};

struct end {
	struct device *device;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	/* The completion vector of the CQs that try_cq() makes. */
	int vector;
	struct ibv_cq_ex *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	uint8_t *memory;
	struct card card;
	/* Set by meet(). */
	struct ibv_ah *ah;
	struct card peer;
};

struct request {
	enum ibv_wr_opcode opcode;
	struct ibv_ah *ah;
	uint32_t qpn;
	uint32_t qkey;
	uint32_t rkey;
	uint64_t remote;
	uint32_t immediate;
	bool is_inline;
	int count;
	struct ibv_sge list[2];
};

struct completion {
	uint64_t id;
	enum ibv_wc_opcode opcode;
	enum efa_status status;
	uint32_t length;
	uint32_t source_qp;
	uint32_t ah;
	bool has_immediate;
	uint32_t immediate;
	/* What reading the source GID returned, for a receive. */
	int gid_error;
	union ibv_gid gid;
};

/* These return NULL or an errno, and leave the checking to the caller. */
struct ibv_cq_ex *try_cq(struct end *end, int depth);
struct ibv_qp *try_qp(struct end *end, struct ibv_cq_ex *cq, enum ibv_qp_type type);
struct ibv_ah *try_ah(struct ibv_pd *pd, union ibv_gid gid);
int try_start(struct ibv_qp *qp, int rnr_retry);
/* Rings one doorbell for all of the requests. */
int try_post(struct ibv_qp *qp, const struct request *requests, int count);

/* @type is IBV_QPT_UD or QPT_SRD. */
void open_end(struct end *end, enum ibv_qp_type type);
void meet(struct end *end, struct card peer);
/* Opens two ends that have met. */
void open_pair(struct end *a, struct end *b, enum ibv_qp_type type);

struct ibv_sge segment(struct end *end, size_t offset, uint32_t length);
/* A request for the end's peer, with @local and @remote as offsets in their memories. */
struct request request_for(struct end *end, enum ibv_wr_opcode opcode, size_t local,
			   size_t remote, uint32_t length);
void post(struct end *end, struct request request);

bool poll_once(struct ibv_cq_ex *cq, struct completion *completion);
struct completion next_completion(struct end *end);
struct completion expect(struct end *end, enum efa_status status);
void expect_nothing(struct end *end);

#endif
