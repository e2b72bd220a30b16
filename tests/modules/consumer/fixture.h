/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Verbs objects for test cases. KUnit releases each when the case ends, and a
 * call that cannot do its job ends the case.
 */
#ifndef FIXTURE_H
#define FIXTURE_H

#include <kunit/test.h>
#include <linux/scatterlist.h>
#include <rdma/ib_verbs.h>

#define PORT		1
#define QUEUE_DEPTH	16
#define QKEY		0x11223344
#define SCRATCH_SIZE	SZ_32K

/* The guest's GID table. */
#define GID_LINK_LOCAL	0
#define GID_IPV4	1
#define GID_IPV6	2

#define REMOTE_ACCESS	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)
#define FULL_ACCESS	(IB_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)

enum driver { DRIVER_RUST, DRIVER_C, DRIVER_RXE, DRIVER_LOOPBACK };

/* In test->priv. */
struct fixture {
	/* NULL for the loopback sample */
	struct net_device *netdev;
	struct ib_device *device;
	struct ib_pd *pd;
	enum driver driver;
	/* The Rust driver, on a device that offers the extensions. */
	bool extended;
	bool roce_v1;
};

/* Memory, and an image of what it should hold. Both start as the same noise. */
struct buffer {
	u8 *actual;
	u8 *expected;
	size_t size;
	/* How work requests address it */
	u64 iova;
	u32 lkey;
	/* Only in a region */
	struct ib_mr *mr;
	struct sg_table table;
};

struct end {
	struct ib_cq *send_cq;
	struct ib_cq *recv_cq;
	struct ib_qp *qp;
	/* Under the PD's DMA key */
	struct buffer *scratch;
};

struct end_options {
	enum ib_qp_type type;
	/* Of each work queue, if not QUEUE_DEPTH */
	unsigned int depth;
	/* The longest scatter list, if not 2 */
	unsigned int sges;
	unsigned int inline_size;
	bool signal_all;
	enum ib_poll_context poll;
	bool use_poll;
	struct ib_srq *srq;
	struct ib_cq *send_cq;
	struct ib_cq *recv_cq;
	/* Completed on IB_EVENT_QP_LAST_WQE_REACHED */
	struct completion *last_wqe;
};

/* Where a connection leads. */
struct connection {
	struct rdma_ah_attr ah;
	u32 qpn;
	u32 psn;
	enum ib_mtu mtu;
};

int fixture_init(struct kunit *test);

static inline struct fixture *fixture(struct kunit *test)
{
	return test->priv;
}

/* Reads one of the port's hardware counters. */
u64 counter(struct kunit *test, const char *name);

/* Scattered pages with an MR that is mapped, but not yet registered. */
struct buffer *create_region(struct kunit *test, unsigned int pages, unsigned int offset);
void fill(struct buffer *buffer, size_t offset, size_t length, u64 seed);
void expect_data(struct buffer *buffer, size_t offset, size_t length, u64 seed);
void verify(struct kunit *test, const struct buffer *buffer);
struct ib_sge slice(const struct buffer *buffer, size_t offset, u32 length);

/* The address of this port at @dgid_index, as seen from @sgid_index. */
struct rdma_ah_attr own_address(struct kunit *test, int sgid_index, int dgid_index);
struct ib_ah *create_ah(struct kunit *test, struct rdma_ah_attr address);

/* Skips the case if there are none. @limit may be NULL, or is completed on the limit's event. */
struct ib_srq *open_srq(struct kunit *test, struct completion *limit);

struct end *try_create_end(struct kunit *test, struct end_options options);
struct end *create_end(struct kunit *test, struct end_options options);
void connect_end(struct kunit *test, struct end *end, struct connection path);
void connect_ends(struct kunit *test, struct end *a, struct end *b);
void open_pair(struct kunit *test, enum ib_qp_type type, struct end **a, struct end **b);
void set_error_state(struct kunit *test, struct end *end);

void post_send(struct kunit *test, struct end *end, const struct ib_send_wr *wr);
void post_recv(struct kunit *test, struct end *end, u64 id, struct ib_sge sge);
/* Posts a signalled send, write or read. @key is also its immediate, or the key to invalidate. */
void post_message(struct kunit *test, struct end *end, enum ib_wr_opcode opcode, u64 id,
		  struct ib_sge sge, u64 remote_addr, u32 key);
/* Gives the region a new key, and posts its registration with ID 0. */
void post_registration(struct kunit *test, struct end *end, struct buffer *region, int access);
void register_region(struct kunit *test, struct end *end, struct buffer *region, int access);
void post_invalidation(struct kunit *test, struct end *end, u64 id, u32 key);

/* Only a failing case waits this long. */
#define PATIENCE	(20 * HZ)

struct ib_wc next_completion(struct kunit *test, struct ib_cq *cq);
struct ib_wc expect_status(struct kunit *test, struct ib_cq *cq, u64 id, enum ib_wc_status status);
struct ib_wc expect_success(struct kunit *test, struct ib_cq *cq, u64 id, enum ib_wc_opcode opcode);
void expect_no_completion(struct kunit *test, struct ib_cq *cq);

#endif
