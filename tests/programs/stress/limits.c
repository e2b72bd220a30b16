// SPDX-License-Identifier: GPL-2.0
/* Each limit that the device advertises can be reached, and one more is refused. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kinds.h"
#include "trials.h"

#define PERIOD	(16UL << 20)

static struct pair parents;
static int64_t slowest_refusal;

static void note_refusal(int64_t began)
{
	int64_t took = now_us() - began;

	slowest_refusal = took > slowest_refusal ? took : slowest_refusal;
}

/* The device must still work. */
static void finish(void)
{
	exchange(&parents, 1);
	printf("%" PRId64 " us\n", slowest_refusal);
}

static bool try_qp(struct ibv_qp_cap cap)
{
	struct ibv_qp *qp = try_extra_qp(&parents, IBV_QPT_RC, NULL, cap);

	return qp && !ibv_destroy_qp(qp);
}

static bool try_send_depth(uint64_t size)
{
	return try_qp((struct ibv_qp_cap){ size, 1, 1, 1, 0 });
}

static bool try_receive_depth(uint64_t size)
{
	return try_qp((struct ibv_qp_cap){ 1, size, 1, 1, 0 });
}

static bool try_send_sges(uint64_t size)
{
	return try_qp((struct ibv_qp_cap){ 1, 1, size, 1, 0 });
}

static bool try_receive_sges(uint64_t size)
{
	return try_qp((struct ibv_qp_cap){ 1, 1, 1, size, 0 });
}

static bool try_cq(int depth, int vector)
{
	struct ibv_cq *cq = ibv_create_cq(parents.device->context, depth, NULL, NULL, vector);

	return cq && !ibv_destroy_cq(cq);
}

static bool try_cq_depth(uint64_t size)
{
	return try_cq(size, 0);
}

static bool try_vectors(uint64_t count)
{
	return try_cq(1, count - 1);
}

static bool try_srq(uint32_t depth, uint32_t sges)
{
	struct ibv_srq_init_attr attr = { .attr = { depth, sges, 0 } };
	struct ibv_srq *srq = ibv_create_srq(parents.pd, &attr);

	return srq && !ibv_destroy_srq(srq);
}

static bool try_srq_depth(uint64_t size)
{
	return try_srq(size, 1);
}

static bool try_srq_sges(uint64_t size)
{
	return try_srq(1, size);
}

/* The limit can be beyond the guest's memory, so the same pages appear again and again. */
static uint8_t *map_repeating(size_t size)
{
	uint8_t *memory = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int file = memfd_create("period", 0);

	check(memory != MAP_FAILED && file >= 0, "mapping %zu bytes: %m", size);
	MUST(posix_fallocate(file, 0, PERIOD));
	for (size_t at = 0; at < size; at += PERIOD)
		check(mmap(memory + at, MIN(size - at, PERIOD), PROT_READ,
			   MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED, "mmap: %m");
	MUST(close(file));
	return memory;
}

/* It starts at the last byte of a page, which takes the most pages. */
static bool try_region(uint64_t size)
{
	uint8_t *memory = map_repeating(size + PAGE);
	struct ibv_mr *mr = ibv_reg_mr(parents.pd, memory + PAGE - 1, size, 0);

	if (mr)
		MUST(ibv_dereg_mr(mr));
	MUST(munmap(memory, size + PAGE));
	return mr;
}

/* Changes attributes of a connected queue pair, which must be drained for that. */
static bool try_attributes(struct ibv_qp_attr attr, int mask)
{
	struct pair pair = open_pair(parents.device, (struct pair_options){});
	int error;

	MUST(try_set_state(pair.sender, IBV_QPS_SQD));
	error = ibv_modify_qp(pair.sender, &attr, mask);
	close_pair(&pair);
	return !error;
}

static bool try_initiator_reads(uint64_t count)
{
	return try_attributes((struct ibv_qp_attr){ .max_rd_atomic = count },
			      IBV_QP_MAX_QP_RD_ATOMIC);
}

static bool try_responder_reads(uint64_t count)
{
	return try_attributes((struct ibv_qp_attr){ .max_dest_rd_atomic = count },
			      IBV_QP_MAX_DEST_RD_ATOMIC);
}

static bool try_pkeys(uint64_t count)
{
	return try_attributes((struct ibv_qp_attr){ .pkey_index = count - 1 }, IBV_QP_PKEY_INDEX);
}

static bool try_ports(uint64_t count)
{
	struct ibv_port_attr port;

	return !ibv_query_port(parents.device->context, count, &port);
}

static bool try_gids(uint64_t count)
{
	struct ibv_gid_entry entry;

	return ibv_query_gid_ex(parents.device->context, PORT, count - 1, &entry, 0) != EINVAL;
}

/* A long message names the same region this many times. */
#define PIECES		16

static struct ibv_mr *piece;

static void reconnect(struct ibv_qp *qp, struct ibv_qp *peer)
{
	MUST(try_set_state(qp, IBV_QPS_RESET));
	connect_qp(qp, peer, own_path(parents.device, RNR_1_MS));
}

/* A message that may be sent meets the bad remote key. One that is too long gets no further. */
static bool try_message(uint64_t size)
{
	struct ibv_sge list[PIECES];
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_RDMA_WRITE,
		.sg_list = list,
		.num_sge = PIECES,
	};
	struct ibv_wc wc;

	for (int i = 0; i < PIECES; i++)
		list[i] = span(piece, 0, size / PIECES + (i ? 0 : size % PIECES));
	submit_send(parents.sender, &wr);
	check(next_completion(parents.device, parents.send_cq, &wc), "the device is lost");
	check(wc.status == IBV_WC_REM_ACCESS_ERR || wc.status == IBV_WC_LOC_LEN_ERR,
	      "a long message ended with '%s'", ibv_wc_status_str(wc.status));
	reconnect(parents.receiver, parents.sender);
	reconnect(parents.sender, parents.receiver);
	return wc.status == IBV_WC_REM_ACCESS_ERR;
}

void size_limits(char **args)
{
	struct device *device = open_device();
	const struct ibv_device_attr *limits = &device->limits;
	const struct {
		const char *name;
		bool (*try)(uint64_t size);
		uint64_t limit;
	} sizes[] = {
		{ "send depth", try_send_depth, limits->max_qp_wr },
		{ "receive depth", try_receive_depth, limits->max_qp_wr },
		{ "send SGEs", try_send_sges, limits->max_sge },
		{ "receive SGEs", try_receive_sges, limits->max_sge },
		{ "CQ depth", try_cq_depth, limits->max_cqe },
		{ "completion vectors", try_vectors, device->context->num_comp_vectors },
		{ "SRQ depth", try_srq_depth, limits->max_srq_wr },
		{ "SRQ SGEs", try_srq_sges, limits->max_srq_sge },
		{ "region size", try_region, limits->max_mr_size },
		{ "initiator reads", try_initiator_reads, limits->max_qp_init_rd_atom },
		{ "responder reads", try_responder_reads, limits->max_qp_rd_atom },
		{ "P_Keys", try_pkeys, limits->max_pkeys },
		{ "ports", try_ports, limits->phys_port_cnt },
		{ "GIDs", try_gids, device->port.gid_tbl_len },
		{ "message size", try_message, device->port.max_msg_sz },
	};

	parents = open_pair(device, (struct pair_options){ .sges = PIECES });
	piece = map_region(parents.pd, device->port.max_msg_sz / PIECES + PAGE, FULL_ACCESS);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		uint64_t limit = sizes[i].limit;
		int64_t began;

		check(sizes[i].try(limit), "%s: %" PRIu64 " is refused", sizes[i].name, limit);
		began = now_us();
		check(!sizes[i].try(limit + 1), "%s: %" PRIu64 " works", sizes[i].name, limit + 1);
		note_refusal(began);
	}
	finish();
}

/* Creates objects until one is refused, which must be after @wanted of them. */
static void exhaust(const struct kind *kind, long wanted)
{
	void **objects = map_pages((wanted + 1) * sizeof(*objects));
	long count = 0;
	int64_t began;

	do {
		check(count <= wanted, "%s: more than %ld were granted", kind->name, wanted);
		began = now_us();
		objects[count] = kind->create(&parents);
	} while (objects[count] && ++count);
	check(errno == ENOMEM, "%s: refused after %ld with '%m'", kind->name, count);
	note_refusal(began);
	check(count == wanted, "%s: %ld were granted, not %ld", kind->name, count, wanted);

	/* A refusal costs nothing, and a destroyed object makes room. */
	MUST(kind->destroy(&parents, objects[0]));
	objects[0] = CREATE(kind->create(&parents));
	finish();
}

/* The second argument counts those that are not to be had: the kernel's, and the parents. */
void count_limit(char **args)
{
	struct kind kinds[MAX_KINDS], *kind = kinds;
	struct rlimit files;
	int count;

	MUST(getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = files.rlim_max;
	MUST(setrlimit(RLIMIT_NOFILE, &files));
	parents = open_parents(open_device());
	count = list_kinds(parents.device, kinds);
	while (strcmp(kind->name, args[0]))
		check(++kind < kinds + count, "there is no kind '%s'", args[0]);
	exhaust(kind, kind->limit - number(args[1]));
}

static void *huge_memory;

static void *create_huge_region(const struct pair *pair)
{
	return ibv_reg_mr(pair->pd, huge_memory, GIB, IBV_ACCESS_LOCAL_WRITE);
}

static int destroy_huge_region(const struct pair *pair, void *mr)
{
	return ibv_dereg_mr(mr);
}

/* All regions and queues together have a limit. The queues take the place of one region. */
void page_limit(char **args)
{
	const struct kind kind = { "1 GiB region", create_huge_region, destroy_huge_region, 0 };

	parents = open_parents(open_device());
	huge_memory = map_pages(GIB);
	exhaust(&kind, number(args[0]) - 1);
}
