// SPDX-License-Identifier: GPL-2.0
/* Each object is dropped once, however it ends. */
#include "cases.h"

/* Fails unless the journal ends with the only drop that it has, and that is of this kind. */
static void expect_one_drop(int kind)
{
	const char *journal = read_journal(), *drop = strstr(journal, " drop;");

	check(drop && !strcmp(drop, " drop;"), "the driver noted '%.300s'", journal);
	contains(journal, "%s ", kinds[kind].name);
}

static void destroyed(int kind)
{
	struct object object = make(kind);

	MUST(destroy(kind, object, submit));
	reflected("%s %u drop;", kinds[kind].name, object.id);
	REFUSED(ENOENT, destroy(kind, object, submit));
	/* This one is left for the end of the process. */
	make(kind);
}

static void refused(int kind)
{
	struct object object;

	request.flags = FAIL;
	REFUSED(ENOSPC, kinds[kind].create(&object));
	expect_one_drop(kind);
	request.excess = 1;
	REFUSED(EOPNOTSUPP, kinds[kind].create(&object));
	expect_one_drop(kind);
	if (kind != CQ && kind != SRQ && kind != QP)
		return;
	request.flags = CHEAT;
	REFUSED(EINVAL, kinds[kind].create(&object));
	expect_one_drop(kind);
}

static void destroyed_with_data(int kind)
{
	const char *name = kinds[kind].name;
	struct object object = make(kind);

	request.flags = FAIL;
	REFUSED(ENOSPC, destroy(kind, object, invoke));
	reflected("%s %u prepare_destroy;", name, object.id);
	MUST(destroy(kind, object, invoke));
	EQUAL(response.id, object.id);
	reflected("%s %u prepare_destroy;%s %u drop;", name, object.id, name, object.id);
}

/* The core fails after the driver has succeeded, and so destroys the object unasked. */
static void unanswerable(int unused)
{
	struct bytes unmapped = { NULL, sizeof(uint32_t) };

	REFUSED(EFAULT, invoke(CMD(ALLOC_PD), IN(alloc_pd), unmapped));
	reflected("pd %lu drop;", response.id);
}

void lifetime_cases(void)
{
	static const struct {
		const char *name;
		void (*body)(int kind);
		unsigned int except;
	} ends[] = {
		{ "destroyed", destroyed, 0 },
		{ "refused", refused, 0 },
		/* No driver data reaches the driver at the end of these. */
		{ "destroyed-with-data", destroyed_with_data, 1 << XRCD | 1 << MW | 1 << AH },
	};
	char name[64];

	for (size_t end = 0; end < ARRAY_SIZE(ends); end++) {
		for (int kind = 0; kind < KINDS; kind++) {
			snprintf(name, sizeof(name), "%s/%s", ends[end].name, kinds[kind].name);
			if (!(ends[end].except & 1 << kind))
				run_case(name, ends[end].body, kind);
		}
	}
	run_case("refused/unanswerable", unanswerable, 0);
}

void outlive_device(void)
{
	struct object objects[KINDS], other, counter;
	struct queue *queue;

	create_parents();
	for (int kind = 0; kind < KINDS; kind++)
		objects[kind] = make(kind);
	queue = map_queue();
	queue->data[0] = 42;
	MUST(multicast(CMD(ATTACH_MCAST), objects[QP], 1));
	MUST(init_qp(objects[QP], 1));
	shell("rdma statistic qp bind link %s/1 lqpn %u", device_name, objects[QP].id);
	counter = create_comp_counter();
	MUST(attach_comp_counter(counter, objects[QP], IB_UVERBS_QP_ATTACH_COMP_CNTR_OP_SEND));
	MUST(create_qp(&other, IBV_QPT_XRC_RECV, xrcd, NULL));
	MUST(create_srq(&other, IBV_SRQT_XRC));

	rendezvous("holding");
	REFUSED(EIO, ring(objects[QP]));
	REFUSED(EIO, kinds[PD].create(&other));
	EQUAL(pinned_kib(), 0);
	/* The driver has freed the queue, but its pages last as long as the mapping. */
	EQUAL(queue->data[0], 42);
	memset(queue, 0xff, QUEUE_SIZE);
}
