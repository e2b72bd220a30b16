// SPDX-License-Identifier: GPL-2.0
/* A consumer's bug that only an IOMMU can catch, to prove that rdma-vm's does. */
#include "fixture.h"

#define LENGTH	64

static void send_after_unmap(struct kunit *test)
{
	struct ib_device *device = fixture(test)->device;
	struct ib_sge sge = { .length = LENGTH, .lkey = fixture(test)->pd->local_dma_lkey };
	void *memory = kunit_kzalloc(test, PAGE_SIZE, GFP_KERNEL);
	struct end *a, *b;

	KUNIT_ASSERT_NOT_NULL(test, memory);
	open_pair(test, IB_QPT_RC, &a, &b);
	post_recv(test, b, 1, slice(b->scratch, 0, LENGTH));
	post_recv(test, b, 2, slice(b->scratch, 0, LENGTH));

	sge.addr = ib_dma_map_single(device, memory, PAGE_SIZE, DMA_TO_DEVICE);
	KUNIT_ASSERT_EQ(test, ib_dma_mapping_error(device, sge.addr), 0);
	post_message(test, a, IB_WR_SEND, 1, sge, 0, 0);
	expect_success(test, a->send_cq, 1, IB_WC_SEND);

	ib_dma_unmap_single(device, sge.addr, PAGE_SIZE, DMA_TO_DEVICE);
	post_message(test, a, IB_WR_SEND, 2, sge, 0, 0);
	expect_status(test, a->send_cq, 2, IB_WC_LOC_PROT_ERR);
}

static struct kunit_case unmapped_cases[] = {
	KUNIT_CASE(send_after_unmap),
	{}
};

static struct kunit_suite unmapped_suite = {
	.name = "unmapped",
	.init = fixture_init,
	.test_cases = unmapped_cases,
};

kunit_test_suite(unmapped_suite);
