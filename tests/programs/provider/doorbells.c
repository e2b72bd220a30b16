// SPDX-License-Identifier: GPL-2.0
/* Posting and polling take no system call, and trap only to wake the device or to pause. */
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "cases.h"
#include "rings.h"

#define BULK		(256 << 10)
#define PAUSE_OFFSET	36
#define FIRST_PAUSE	1024

static void spin_for(struct ibv_cq *cq, uint64_t id)
{
	struct ibv_wc wc;

	while (!poll_cq(cq, &wc))
		;
	check(!wc.status && wc.wr_id == id, "a request went wrong");
}

/* From then on the kernel kills us for any call but a read, a write or the exit of a thread. */
static void no_system_call(int srq)
{
	struct pair pair = OPEN_PAIR(.srq = srq, .inline_size = WORD,
				     .send_ops = IBV_QP_EX_WITH_SEND);
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(pair.sender);

	alarm(PATIENCE_US / 1000000);
	MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
	for (int id = 0; id < 2 * DEPTH + 2; id += 2) {
		receive_numbered(&pair, id);
		receive_numbered(&pair, id + 1);
		send_numbered(&pair, id);
		ibv_wr_start(qp);
		qp->wr_id = id + 1;
		qp->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_send(qp);
		ibv_wr_set_inline_data(qp, outbox(&pair, id), WORD);
		MUST(ibv_wr_complete(qp));
		MUST(ibv_req_notify_cq(pair.recv_cq, true));
		for (int i = id; i < id + 2; i++) {
			spin_for(pair.send_cq, i);
			spin_for(pair.recv_cq, i);
			check(holds(inbox(&pair, i), WORD, id), "a message is wrong");
		}
	}
	syscall(SYS_exit, EXIT_SUCCESS);
}

/* Any write to the doorbell page is fatal, but for those of the sends. So is an early read. */
static void polls_and_receives(int srq)
{
	struct pair pair = OPEN_PAIR(.srq = srq);
	void *page = CREATE(next_register_mapping(NULL));
	struct ibv_wc wc;

	MUST(mprotect(page, PAGE, PROT_NONE));
	for (int id = 0; id < DEPTH; id++) {
		check(!poll_cq(pair.recv_cq, &wc), "the CQ is not empty");
		receive_numbered(&pair, id);
	}
	MUST(mprotect(page, PAGE, PROT_READ | PROT_WRITE));
	for (int id = 0; id < DEPTH; id++)
		send_numbered(&pair, id);
	MUST(mprotect(page, PAGE, PROT_READ));
	for (int id = 0; id < DEPTH; id++) {
		expect_id(&pair, pair.send_cq, id);
		expect_numbered(&pair, id);
	}
}

static atomic_bool has_trapped;

static void allow_access(int signal, siginfo_t *info, void *context)
{
	has_trapped = true;
	mprotect((char *)info->si_addr - PAUSE_OFFSET, PAGE, PROT_READ | PROT_WRITE);
}

/* Returns which of @limit empty polls is the first to read @page, and is told @answer, or 0. */
static int next_pause(struct ibv_cq_ex *cq, bool extended, uint32_t *page, int answer, int limit)
{
	struct ibv_wc wc;

	MUST(mprotect(page, PAGE, PROT_READ | PROT_WRITE));
	page[PAUSE_OFFSET / sizeof(*page)] = answer;
	MUST(mprotect(page, PAGE, PROT_NONE));
	has_trapped = false;
	for (int polls = 1; polls <= limit; polls++) {
		if (extended)
			REFUSES(ENOENT, ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}));
		else
			check(!poll_cq(ibv_cq_ex_to_cq(cq), &wc), "the CQ is not empty");
		if (has_trapped)
			return polls;
	}
	return 0;
}

/* Has one poll find a completion, and then the end of @cq. */
static void poll_to_the_end(struct ibv_cq_ex *cq, bool extended, struct device *device)
{
	struct ibv_cq *plain = ibv_cq_ex_to_cq(cq);
	struct ibv_qp *qp = CREATE(try_create_qp((struct ibv_qp_init_attr_ex){
		.pd = CREATE(ibv_alloc_pd(device->context)),
		.send_cq = plain,
		.recv_cq = plain,
		.cap = { 1, 1, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
	}));
	struct ibv_wc wc[2];

	connect_qp(qp, qp, own_path(device, 1));
	submit_recv(qp, 0, NULL, 0);
	MUST(ibv_req_notify_cq(plain, false));
	MUST(try_set_state(qp, IBV_QPS_ERR));
	check(next_cq_event(plain->channel, PATIENCE_US / 1000), "the receive was not flushed");
	if (extended) {
		MUST(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}));
		REFUSES(ENOENT, ibv_next_poll(cq));
		ibv_end_poll(cq);
	} else {
		check(ibv_poll_cq(plain, ARRAY_SIZE(wc), wc) == 1, "the flush is not in the CQ");
	}
}

/* Plain memory stands in for the device, whose answers depend on the host. */
static void pauses(int extended)
{
	const struct sigaction trap = { .sa_sigaction = allow_access, .sa_flags = SA_SIGINFO };
	struct device *device = open_device();
	struct ibv_cq_init_attr_ex attr = {
		.cqe = DEPTH,
		.channel = CREATE(ibv_create_comp_channel(device->context)),
	};
	struct ibv_cq_ex *cq = CREATE(ibv_create_cq_ex(device->context, &attr));
	const int intervals[] = { FIRST_PAUSE, 5, 1, 70, 0, 0 };
	uint32_t *page;

	/* That poll is not an empty one, so it does not count. */
	poll_to_the_end(cq, extended, device);
	page = muffle_doorbells();
	MUST(sigaction(SIGSEGV, &trap, NULL));
	for (size_t i = 0; i + 1 < ARRAY_SIZE(intervals); i++) {
		int polls = next_pause(cq, extended, page, intervals[i + 1], 2 * FIRST_PAUSE);

		check(polls == intervals[i], "a pause came at poll %d, not %d", polls, intervals[i]);
	}
}

/* The provider rings into plain memory, and this passes each doorbell on. */
int count_doorbells(int posts)
{
	struct pair pair = OPEN_PAIR();
	struct ibv_mr *mr = map_region(pair.pd, 2 * BULK, FULL_ACCESS);
	uint32_t *muffled = muffle_doorbells(), *real = map_doorbells(pair.device);
	atomic_uint *rung = (void *)muffled + PVRDMA_UAR_QP_OFFSET;
	int count = 0;

	fill(mr->addr, BULK, 1);
	for (int i = 0; i < posts; i++) {
		post_send(pair.sender, IBV_WR_RDMA_WRITE, span(mr, 0, BULK), span(mr, BULK, BULK));
		if (*rung) {
			ring_doorbell(real, PVRDMA_UAR_QP_OFFSET, atomic_exchange(rung, 0));
			count++;
		}
		if (i % DEPTH == DEPTH - 1 || i == posts - 1)
			for (int left = i % DEPTH; left >= 0; left--)
				expect_status(pair.device, pair.send_cq, IBV_WC_SUCCESS);
	}
	check(holds(mr->addr + BULK, BULK, 1), "the writes are wrong");
	MUST(munmap(real, PAGE));
	restore_doorbells(pair.device, muffled);
	unmap_region(mr);
	close_pair(&pair);
	close_device(pair.device);
	return count;
}

/* The host decides when the device runs, so this waits for a round that finds it awake. */
static void awake_device(int unused)
{
	int64_t began = now_us();
	int count;

	while ((count = count_doorbells(4 * DEPTH)) > DEPTH)
		keep_waiting(began, "a round in which most posts need no doorbell");
	check(count, "not even the first post rang");
}

/* The event is owed even though its completion has been polled. */
static void send_after_arming(int unused)
{
	struct pair pair = OPEN_PAIR();

	for (int id = 0; id < 2000; id++) {
		receive_numbered(&pair, id % DEPTH);
		MUST(ibv_req_notify_cq(pair.send_cq, false));
		send_numbered(&pair, id % DEPTH);
		spin_for(pair.send_cq, id % DEPTH);
		spin_for(pair.recv_cq, id % DEPTH);
		check(next_cq_event(pair.channel, PATIENCE_US / 1000), "event %d was lost", id);
	}
}

void doorbell_cases(void)
{
	if (prctl(PR_GET_SECCOMP) < 0) {
		skip_case("quiet/no-system-call", "the kernel lacks CONFIG_SECCOMP");
	} else {
		run_case("quiet/no-system-call/qp", no_system_call, false);
		run_case("quiet/no-system-call/srq", no_system_call, true);
	}
	run_case("quiet/polls-and-receives/qp", polls_and_receives, false);
	run_case("quiet/polls-and-receives/srq", polls_and_receives, true);
	run_case("quiet/pauses/plain", pauses, false);
	run_case("quiet/pauses/extended", pauses, true);
	run_case("quiet/sends-to-an-awake-device", awake_device, 0);
	run_case("quiet/send-after-arming", send_after_arming, 0);
}
