// SPDX-License-Identifier: GPL-2.0
/* A queue in shared memory, its doorbell and events, and the copies that it makes. */
#include <sys/mman.h>

#include "cases.h"

/* The queue pair pins bytes that start and end in the middle of a page. */
#define MEMORY_SIZE	(4 * PAGE)
#define START		(PAGE - 5)
#define PINNED		(2 * PAGE + 9)
#define CQ_COOKIE	0xfeed

static struct object qp;
static struct queue *queue;
static uint8_t *memory;

static void set_up(uint64_t flags)
{
	memory = map_pages(MEMORY_SIZE);
	fill(memory, MEMORY_SIZE, 1);
	if (flags & READ_ONLY)
		MUST(mprotect(memory, MEMORY_SIZE, PROT_READ));
	request = (struct request){ flags, (uintptr_t)memory + START, PINNED, 0 };
	qp = make(QP);
	queue = map_queue();
}

static int run(uint32_t operation, uint64_t operand, uint32_t len)
{
	*queue = (struct queue){ operation, len, operand };
	return ring(qp);
}

static void copies(int unused)
{
	static const struct { uint32_t offset, len; } spans[] = {
		{ 0, 1 }, { 3, 4 }, { 5, PAGE }, { PAGE + 1, PAGE + 7 }, { PINNED - 1, 1 },
		{ PINNED, 0 }, { 0, PINNED },
	};
	static uint8_t image[MEMORY_SIZE];

	set_up(0);
	memcpy(image, memory, MEMORY_SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(spans); i++) {
		uint32_t offset = spans[i].offset, len = spans[i].len;

		MUST(run(READ, offset, len));
		check(!memcmp(queue->data, image + START + offset, len), "read %zu differs", i);
		fill(queue->data, 3 * PAGE, 2 + i);
		MUST(run(WRITE, offset, len));
		memcpy(image + START + offset, queue->data, len);
		check(!memcmp(memory, image, MEMORY_SIZE), "write %zu differs", i);
	}
}

static void out_of_bounds(int operation)
{
	set_up(0);
	REFUSED(EFAULT, run(operation, 0, PINNED + 1));
	REFUSED(EFAULT, run(operation, PINNED, 1));
	REFUSED(EFAULT, run(operation, PINNED + 1, 0));
	REFUSED(EFAULT, run(operation, UINT64_MAX, 2));
	REFUSED(ERANGE, run(operation, 0, QUEUE_SIZE));
	check(holds(memory, MEMORY_SIZE, 1), "the memory has changed");
	EQUAL(queue->data[0], 0);
}

static void read_only(int unused)
{
	set_up(READ_ONLY);
	REFUSED(EACCES, run(WRITE, 0, 16));
	check(holds(memory, MEMORY_SIZE, 1), "the memory has changed");
	MUST(run(READ, 0, 16));
	check(!memcmp(queue->data, memory + START, 16), "the read differs");
	request = (struct request){ 0, (uintptr_t)memory, PAGE, 0 };
	REFUSED(EFAULT, kinds[QP].create(&qp));
}

static int try_to_map(size_t size, int flags, off_t offset)
{
	return mmap(NULL, size, PROT_READ, flags, device_fd, offset) == MAP_FAILED ? errno : 0;
}

static void mapping(int unused)
{
	struct queue *first;
	off_t offset;

	set_up(0);
	first = queue;
	set_up(0);
	offset = response.offset;
	queue->data[0] = 42;
	EQUAL(first->data[0], 0);
	EQUAL(map_queue()->data[0], 42);
	REFUSED(EINVAL, try_to_map(QUEUE_SIZE + PAGE, MAP_SHARED, offset));
	REFUSED(EINVAL, try_to_map(QUEUE_SIZE, MAP_PRIVATE, offset));
	MUST(destroy(QP, qp, submit));
	REFUSED(EINVAL, try_to_map(QUEUE_SIZE, MAP_SHARED, offset));
	EQUAL(queue->data[0], 42);
}

static void completion_event(int solicited)
{
	struct ib_uverbs_create_comp_channel_resp channel;
	struct ib_uverbs_comp_event_desc event;

	MUST(submit(CMD(CREATE_COMP_CHANNEL), IN(create_comp_channel), BYTES(channel)));
	MUST(create_cq(&cq, (struct ib_uverbs_ex_create_cq){
		.user_handle = CQ_COOKIE, .cqe = 1, .comp_channel = channel.fd }));
	set_up(0);
	MUST(submit(CMD(REQ_NOTIFY_CQ), IN(req_notify_cq, cq.handle, solicited), NO_OUT));
	reflected("cq %u arm %s;", cq.id, solicited ? "Solicited" : "Next");
	check(!is_readable(channel.fd), "an event came before the doorbell");
	MUST(run(READ, 0, 1));
	read_event(channel.fd, BYTES(event));
	EQUAL(event.cq_handle, CQ_COOKIE);
}

/* A process's requests never go through the kernel, which would take their IDs for pointers. */
static void no_requests(int unused)
{
	struct {
		uint64_t response;
		uint32_t qp_handle, wr_count, sge_count, wqe_size;
		struct ib_uverbs_send_wr wr;
	} command = { .wr_count = 1, .wqe_size = sizeof(command.wr), .wr.opcode = IBV_WR_SEND };
	uint32_t bad_wr, unused_count;

	MUST(create_qp(&qp, IBV_QPT_RC, pd, NULL));
	command.qp_handle = qp.handle;
	REFUSED(EOPNOTSUPP, submit(CMD(POST_SEND), BYTES(command), BYTES(bad_wr)));
	EQUAL(bad_wr, 1);
	REFUSED(EOPNOTSUPP, submit(CMD(POST_RECV), BYTES(command), BYTES(bad_wr)));
	REFUSED(EOPNOTSUPP, submit(CMD(POLL_CQ), IN(poll_cq, .cq_handle = cq.handle),
				   BYTES(unused_count)));
}

static void port_event(int unused)
{
	set_up(0);
	REFUSED(EINVAL, run(PORT_EVENT, 0, 0));
	REFUSED(EINVAL, run(PORT_EVENT, 3, 0));
	for (int port = 1; port <= 2; port++) {
		MUST(run(PORT_EVENT, port, 0));
		expect_async_event(IBV_EVENT_PKEY_CHANGE, port);
	}
}

void doorbell_cases(void)
{
	run_case("umem/copies", copies, 0);
	run_case("umem/read-out-of-bounds", out_of_bounds, READ);
	run_case("umem/write-out-of-bounds", out_of_bounds, WRITE);
	run_case("umem/read-only", read_only, 0);
	run_case("doorbell/mapping", mapping, 0);
	run_case("doorbell/next-completion", completion_event, false);
	run_case("doorbell/solicited-completion", completion_event, true);
	run_case("doorbell/no-requests", no_requests, 0);
	run_case("doorbell/port-event", port_event, 0);
}
