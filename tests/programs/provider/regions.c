// SPDX-License-Identifier: GPL-2.0
/* Registering again, and regions of dma-bufs. */
#include <sys/mman.h>

#include "cases.h"
#include "udmabuf.h"

#define SIZE	(32 * PAGE)
/* The dma-buf's region starts and ends within a page. */
#define OFFSET	(3 * PAGE + 104)
#define LENGTH	(PAIR_HALF - 8)
#define IOVA	(5 * GIB + 9 * PAGE + 104)

static void expect_writable(struct pair *pair, struct ibv_mr *mr, size_t offset)
{
	memset(mr->addr + offset, 0, WORD);
	check(!try_write(pair, span(mr, offset, WORD)), "the region cannot be written");
	check(holds(mr->addr + offset, WORD, 0), "the write went elsewhere");
}

static void expect_closed(struct pair *pair, struct ibv_sge target)
{
	check(try_write(pair, target) == IBV_WC_REM_ACCESS_ERR, "the region can be written");
}

/* Pages that were pinned for reading are the shared page of zeroes, until a write is allowed. */
static void new_rights(int unused)
{
	void *untouched = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			       0);
	struct pair pair = OPEN_PAIR();
	struct ibv_mr *mr = CREATE(ibv_reg_mr(pair.pd, untouched, SIZE, IBV_ACCESS_REMOTE_READ));

	expect_closed(&pair, span(mr, 0, WORD));
	MUST(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, FULL_ACCESS));
	check(!try_write(&pair, span(mr, 0, WORD)) && holds(untouched, WORD, 0), "the write is lost");
	MUST(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_LOCAL_WRITE));
	expect_closed(&pair, span(mr, 0, WORD));
}

static void read_only_memory(int unused)
{
	void *pages = map_pages(SIZE);
	struct pair pair = OPEN_PAIR();
	struct ibv_mr *mr;

	MUST(mprotect(pages, SIZE, PROT_READ));
	mr = CREATE(ibv_reg_mr(pair.pd, pages, SIZE, IBV_ACCESS_REMOTE_READ));
	check(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, FULL_ACCESS),
	      "read-only memory became writable");
	expect_closed(&pair, span(mr, 0, WORD));
}

static void new_domain(int unused)
{
	struct pair pair = OPEN_PAIR();
	struct ibv_pd *other = CREATE(ibv_alloc_pd(pair.device->context));
	struct ibv_mr *mr = map_region(other, SIZE, FULL_ACCESS);

	expect_closed(&pair, span(mr, 0, WORD));
	MUST(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, pair.pd, NULL, 0, 0));
	MUST(ibv_dealloc_pd(other));
	expect_writable(&pair, mr, 0);
}

static void new_range(int unused)
{
	struct pair pair = OPEN_PAIR();
	long pinned = pinned_kib();
	struct ibv_mr *mr = map_region(pair.pd, SIZE, FULL_ACCESS);
	struct ibv_sge old = span(mr, 0, WORD);
	void *pages = map_pages(3 * PAGE);

	MUST(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, pages + 8, 2 * PAGE, 0));
	check(pinned_kib() == pinned + 3 * (long)PAGE / 1024, "the old pages are still pinned");
	expect_writable(&pair, mr, 2 * PAGE - WORD);
	expect_closed(&pair, span(mr, 2 * PAGE - WORD + 1, WORD));
	old.lkey = mr->rkey;
	expect_closed(&pair, old);

	/* A failure changes nothing. */
	check(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, (void *)PAGE, PAGE, 0),
	      "memory that is not there was registered");
	expect_writable(&pair, mr, 0);
}

static void transfer(struct pair *pair, enum ibv_wr_opcode opcode, struct ibv_sge local,
		     struct ibv_sge remote)
{
	post_send(pair->sender, opcode, local, remote);
	expect_status(pair->device, pair->send_cq, IBV_WC_SUCCESS);
}

static void dma_buf_data(int unused)
{
	static uint8_t expected[SIZE];
	struct pair pair = OPEN_PAIR();
	uint8_t *pages;
	int fd = create_dma_buf(SIZE, &pages);
	struct ibv_mr *mr = CREATE(ibv_reg_dmabuf_mr(pair.pd, OFFSET, LENGTH, IOVA, fd,
						     FULL_ACCESS));
	struct ibv_sge all = { IOVA, LENGTH, mr->lkey };

	/* The region keeps it alive. */
	MUST(close(fd));
	fill(pages, SIZE, 1);
	fill(expected, SIZE, 1);
	transfer(&pair, IBV_WR_RDMA_READ, span(pair.mr, 0, LENGTH), all);
	check(!memcmp(pair.mr->addr, pages + OFFSET, LENGTH), "the bytes that were read differ");

	fill(pair.mr->addr, LENGTH, 2);
	fill(expected + OFFSET, LENGTH, 2);
	transfer(&pair, IBV_WR_RDMA_WRITE, span(pair.mr, 0, LENGTH), all);
	transfer(&pair, IBV_WR_RDMA_WRITE, all, span(pair.mr, PAIR_HALF, LENGTH));
	check(holds(inbox(&pair, 0), LENGTH, 2), "the bytes that were sent differ");

	transfer(&pair, IBV_WR_ATOMIC_FETCH_AND_ADD, span(pair.mr, 0, WORD), all);
	++*(uint64_t *)(expected + OFFSET);
	expect_closed(&pair, (struct ibv_sge){ IOVA + LENGTH - WORD + 1, WORD, mr->rkey });
	check(!memcmp(pages, expected, SIZE), "the bytes that were written differ");
}

static void dma_buf_lifetime(int unused)
{
	struct pair pair = OPEN_PAIR();
	uint8_t *pages;
	int fd = create_dma_buf(SIZE, &pages);
	long before = dma_buf_references(fd);
	struct ibv_mr *mr = CREATE(ibv_reg_dmabuf_mr(pair.pd, 0, SIZE, 0, fd, FULL_ACCESS));

	check(dma_buf_references(fd) > before, "the region does not hold the dma-buf");
	check(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, pages, PAGE, 0),
	      "the region became one of plain memory");
	MUST(ibv_dereg_mr(mr));
	CANNOT_CREATE(EINVAL, ibv_reg_dmabuf_mr(pair.pd, PAGE, SIZE - PAGE + 1, 0, fd, 0));
	CANNOT_CREATE(EINVAL, ibv_reg_dmabuf_mr(pair.pd, 8, PAGE, 16, fd, 0));
	CANNOT_CREATE(EBADF, ibv_reg_dmabuf_mr(pair.pd, 0, PAGE, 0, -1, 0));
	check(dma_buf_references(fd) == before, "the dma-buf is still held");
}

void region_cases(void)
{
	run_case("reregister/rights", new_rights, 0);
	run_case("reregister/read-only-memory", read_only_memory, 0);
	run_case("reregister/domain", new_domain, 0);
	run_case("reregister/range", new_range, 0);
	run_with_udmabuf("dma-buf/data", dma_buf_data);
	run_with_udmabuf("dma-buf/lifetime", dma_buf_lifetime);
}
