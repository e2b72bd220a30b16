// SPDX-License-Identifier: GPL-2.0
/* The Rust driver, on a device that refuses to destroy what a process has given up. */
#include "cases.h"

static struct end a, b, bystander;

static void relent(void)
{
	check(!system("rdma-fault clear"), "cannot clear the fault");
}

static void begin(const char *fault)
{
	open_pair(&a, &b, QPT_SRD);
	open_end(&bystander, QPT_SRD);
	meet(&bystander, bystander.card);
	fill(b.memory, PAGE, 2);
	atexit(relent);
	check(!system(fault), "cannot set the fault");
}

static void only_b_is_out_of_reach(enum ibv_wr_opcode opcode)
{
	post(&a, request_for(&a, opcode, 0, 0, PAGE));
	expect(&a, EFA_REMOTE_BAD_QP);
	check(holds(b.memory, PAGE, 2), "the device wrote to memory that was taken back");
	post(&bystander, request_for(&bystander, IBV_WR_RDMA_WRITE, 0, PAGE, PAGE));
	expect(&bystander, EFA_OK);
}

static void deregistration(int unused)
{
	struct ibv_async_event event;
	long before;

	begin("rdma-fault add fail-command,on=dereg-mr");
	before = pinned_kib();
	MUST(ibv_dereg_mr(b.mr));
	check(pinned_kib() == before, "pages that the device has were unpinned");
	only_b_is_out_of_reach(IBV_WR_RDMA_WRITE);

	check(next_async_event(b.device, 0, &event), "the owner was not told");
	check(event.event_type == IBV_EVENT_QP_FATAL, "event %d", event.event_type);
	MUST(try_set_state(b.qp, IBV_QPS_RESET));
	check(try_start(b.qp, 0) == EIO, "a QP can reach the region again");

	relent();
	close_device(open_device());
	check(pinned_kib() == before - (long)MEMORY_SIZE / 1024, "the pages are still pinned");
}

static void queue_pair(int unused)
{
	struct ibv_sge buffer;

	begin("rdma-fault add fail-command,on=destroy-qp");
	buffer = segment(&b, 0, PAGE);
	submit_recv(b.qp, 0, &buffer, 1);
	MUST(ibv_destroy_qp(b.qp));
	only_b_is_out_of_reach(IBV_WR_SEND);
}

void refusal_cases(void)
{
	run_case("refused/region", deregistration, 0);
	run_case("refused/queue-pair", queue_pair, 0);
}
