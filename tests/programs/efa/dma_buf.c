// SPDX-License-Identifier: GPL-2.0
/* Regions of dma-bufs, which udmabuf makes of a process's own pages. */
#include <sys/mman.h>

#include "cases.h"
#include "udmabuf.h"

#define SIZE		(32 * PAGE)
/* The region has too many pages for a command, and starts and ends within one. */
#define OFFSET		(3 * PAGE + 100)
#define LENGTH		(20 * PAGE + 8)
#define IOVA		(5 * GIB + 9 * PAGE + 100)

static struct end a, b;
static uint8_t *pages;
static int dma_buf;

static void begin(void)
{
	dma_buf = create_dma_buf(SIZE, &pages);
	fill(pages, SIZE, 1);
	open_pair(&a, &b, QPT_SRD);
}

/* The region is b's, and a's requests go to it. */
static struct ibv_mr *register_region(void)
{
	struct ibv_mr *mr = CREATE(ibv_reg_dmabuf_mr(b.pd, OFFSET, LENGTH, IOVA, dma_buf,
						     ALL_ACCESS));

	a.peer.address = IOVA;
	a.peer.rkey = mr->rkey;
	return mr;
}

static void access_region(enum ibv_wr_opcode opcode)
{
	post(&a, request_for(&a, opcode, 0, 0, LENGTH));
	expect(&a, EFA_OK);
}

static void send_message(struct end *from, struct ibv_sge source, struct end *to,
			 struct ibv_sge target)
{
	struct request request = request_for(from, IBV_WR_SEND, 0, 0, 0);

	request.list[0] = source;
	submit_recv(to->qp, 0, &target, 1);
	post(from, request);
	expect(from, EFA_OK);
	check(expect(to, EFA_OK).length == source.length, "the length is wrong");
}

static void sends(int unused)
{
	static uint8_t expected[SIZE];
	size_t start = LENGTH - MTU;
	struct ibv_sge tail;

	begin();
	tail = (struct ibv_sge){ IOVA + start, MTU, register_region()->lkey };
	send_message(&b, tail, &a, segment(&a, 0, MTU));
	check(!memcmp(a.memory, pages + OFFSET + start, MTU), "the bytes that were sent differ");

	fill(a.memory, MTU, 2);
	memcpy(expected, pages, SIZE);
	memcpy(expected + OFFSET + start, a.memory, MTU);
	send_message(&a, segment(&a, 0, MTU), &b, tail);
	check(!memcmp(pages, expected, SIZE), "the bytes that were received differ");
}

static void writes(int unused)
{
	static uint8_t expected[SIZE];

	begin();
	register_region();
	fill(a.memory, LENGTH, 2);
	memcpy(expected, pages, SIZE);
	memcpy(expected + OFFSET, a.memory, LENGTH);
	access_region(IBV_WR_RDMA_WRITE);
	check(!memcmp(pages, expected, SIZE), "the bytes differ");
}

static void reads(int unused)
{
	begin();
	register_region();
	access_region(IBV_WR_RDMA_READ);
	check(!memcmp(a.memory, pages + OFFSET, LENGTH), "the bytes differ");

	/* The dma-buf goes on, but the region does not. */
	post(&a, request_for(&a, IBV_WR_RDMA_READ, 0, LENGTH, 1));
	expect(&a, EFA_REMOTE_BAD_ADDRESS);
}

static void held_until_deregistration(int unused)
{
	struct ibv_mr *mr;
	long before;

	begin();
	before = dma_buf_references(dma_buf);
	mr = register_region();
	check(dma_buf_references(dma_buf) > before, "the region does not hold the dma-buf");
	MUST(ibv_dereg_mr(mr));
	check(dma_buf_references(dma_buf) == before, "the dma-buf is still held");
}

static void closed_descriptor(int unused)
{
	static uint8_t expected[LENGTH];
	struct ibv_mr *mr;

	begin();
	mr = register_region();
	memcpy(expected, pages + OFFSET, LENGTH);
	MUST(close(dma_buf));
	MUST(munmap(pages, SIZE));
	/* Pages that were freed would be among the first to be used again. */
	fill(map_pages(4 * MIB), 4 * MIB, 2);
	access_region(IBV_WR_RDMA_READ);
	check(!memcmp(a.memory, expected, LENGTH), "the old bytes are gone");

	fill(a.memory, LENGTH, 3);
	access_region(IBV_WR_RDMA_WRITE);
	memset(a.memory, 0, LENGTH);
	access_region(IBV_WR_RDMA_READ);
	check(holds(a.memory, LENGTH, 3), "the new bytes differ");
	MUST(ibv_dereg_mr(mr));
}

static void refused(const char *what, const struct ibv_mr *mr, int error)
{
	check(!mr, "%s was registered", what);
	check(errno == error, "%s: %m, not %s", what, strerror(error));
}

static struct ibv_mr *try_range(uint64_t offset, size_t length, uint64_t iova)
{
	return ibv_reg_dmabuf_mr(b.pd, offset, length, iova, dma_buf, ALL_ACCESS);
}

static void bad_requests(int unused)
{
	long before;

	begin();
	before = dma_buf_references(dma_buf);
	refused("an offset at the end", try_range(SIZE, 1, 0), EINVAL);
	refused("an offset that wraps", try_range(-PAGE, 2 * PAGE, 0), EINVAL);
	refused("a length past the end", try_range(PAGE, SIZE - PAGE + 1, 0), EINVAL);
	refused("a length that wraps", try_range(PAGE, -PAGE, 0), EINVAL);
	refused("no length", try_range(0, 0, 0), EINVAL);
	refused("an address elsewhere in its page", try_range(8, PAGE, 16), EINVAL);
	refused("atomic access", ibv_reg_dmabuf_mr(b.pd, 0, PAGE, 0, dma_buf, FULL_ACCESS),
		EOPNOTSUPP);
	check(dma_buf_references(dma_buf) == before, "the dma-buf is still held");
	CREATE(try_range(PAGE, SIZE - PAGE, 0));
}

static void bad_descriptors(int unused)
{
	open_end(&b, QPT_SRD);
	dma_buf = memfd_create("pages", 0);
	MUST(ftruncate(dma_buf, SIZE));
	refused("a plain file", try_range(0, PAGE, 0), EINVAL);
	MUST(close(dma_buf));
	refused("a closed descriptor", try_range(0, PAGE, 0), EBADF);
	dma_buf = -1;
	refused("a negative descriptor", try_range(0, PAGE, 0), EBADF);
}

void dma_buf_cases(void)
{
	run_with_udmabuf("dma-buf/send", sends);
	run_with_udmabuf("dma-buf/write", writes);
	run_with_udmabuf("dma-buf/read", reads);
	run_with_udmabuf("dma-buf/held-until-deregistration", held_until_deregistration);
	run_with_udmabuf("dma-buf/closed-descriptor", closed_descriptor);
	run_with_udmabuf("dma-buf/bad-requests", bad_requests);
	run_case("dma-buf/bad-descriptors", bad_descriptors, 0);
}
