// SPDX-License-Identifier: GPL-2.0
/* The extended CQ, its timestamps, and the completions of a QP that is gone. */
#include <inttypes.h>

#include "cases.h"

#define IMMEDIATE	0xc0ffee
#define FIELDS		(IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM | \
			 IBV_WC_EX_WITH_SRC_QP)

static struct ibv_poll_cq_attr no_options;
static struct ibv_cq_ex *cq;

static struct pair open_extended(enum ibv_qp_type type, uint64_t fields)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 2 * DEPTH, .wc_flags = fields };
	struct device *device = open_device();

	cq = CREATE(ibv_create_cq_ex(device->context, &attr));
	return open_pair(device, (struct pair_options){
		.type = type,
		.recv_cq = ibv_cq_ex_to_cq(cq),
	});
}

static void start_poll(void)
{
	int64_t began = now_us();
	int error;

	while ((error = ibv_start_poll(cq, &no_options)) == ENOENT)
		keep_waiting(began, "a completion");
	MUST(error);
}

static void fields(int unused)
{
	struct pair pair = open_extended(IBV_QPT_UD, FIELDS);
	struct ibv_sge source = numbered_source(&pair, 0), target = span(pair.mr, PAIR_HALF, PAGE);

	REFUSES(ENOENT, ibv_start_poll(cq, &no_options));
	submit_recv(pair.receiver, 77, &target, 1);
	submit_send(pair.sender, &(struct ibv_send_wr){
		.sg_list = &source,
		.num_sge = 1,
		.opcode = IBV_WR_SEND_WITH_IMM,
		.imm_data = IMMEDIATE,
		.wr.ud = { pair.ah, pair.receiver->qp_num, QKEY },
	});
	start_poll();
	check(cq->wr_id == 77 && cq->status == IBV_WC_SUCCESS, "the ID or the status is wrong");
	check(ibv_wc_read_opcode(cq) == IBV_WC_RECV, "the opcode is wrong");
	check(ibv_wc_read_byte_len(cq) == GRH_SIZE + WORD, "the length is wrong");
	check(ibv_wc_read_imm_data(cq) == IMMEDIATE, "the immediate is wrong");
	check(ibv_wc_read_qp_num(cq) == pair.receiver->qp_num, "qp_num is wrong");
	check(ibv_wc_read_src_qp(cq) == pair.sender->qp_num, "src_qp is wrong");
	check(!(~ibv_wc_read_wc_flags(cq) & (IBV_WC_GRH | IBV_WC_WITH_IMM)), "a flag is missing");
	REFUSES(ENOENT, ibv_next_poll(cq));
	ibv_end_poll(cq);
	check(holds(pair.mr->addr + PAIR_HALF + GRH_SIZE, WORD, 0), "the message is wrong");
}

/* A poll that ends early takes what it has seen, and no more. */
static void batches(int unused)
{
	struct pair pair = open_extended(IBV_QPT_RC, FIELDS);

	for (uint64_t id = 0; id < 6 * DEPTH; id += 6) {
		deliver_numbered(&pair, id, 6);
		start_poll();
		for (int i = 0; i < 4; i++) {
			if (i)
				MUST(ibv_next_poll(cq));
			check(cq->wr_id == id + i, "request %" PRIu64 " is out of turn", cq->wr_id);
		}
		ibv_end_poll(cq);
		expect_numbered(&pair, id + 4);
		expect_numbered(&pair, id + 5);
	}
}

static uint64_t device_clock(struct ibv_context *context)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	MUST(ibv_query_rt_values_ex(context, &values));
	return values.raw_clock.tv_sec * 1000000000ULL + values.raw_clock.tv_nsec;
}

static void timestamps(int unused)
{
	struct pair pair = open_extended(IBV_QPT_RC, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP);
	struct ibv_context *context = pair.device->context;
	struct ibv_device_attr_ex attr;
	uint64_t clock[5];

	MUST(ibv_query_device_ex(context, NULL, &attr));
	check(attr.hca_core_clock == 1000000 && attr.completion_timestamp_mask == UINT64_MAX,
	      "the clock is not said to count nanoseconds in 64 bits");
	clock[0] = device_clock(context);
	for (int id = 0; id < 4; id++) {
		deliver_numbered(&pair, id, 1);
		clock[id + 1] = device_clock(context);
	}
	for (int id = 0; id < 4; id++) {
		uint64_t stamp;

		start_poll();
		stamp = ibv_wc_read_completion_ts(cq);
		ibv_end_poll(cq);
		check(clock[id] < stamp && stamp < clock[id + 1],
		      "%" PRIu64 " is not between %" PRIu64 " and %" PRIu64, stamp, clock[id],
		      clock[id + 1]);
	}
}

/* Another QP's entries lie between them, and the ring wraps. Those must stay, in order. */
static void purged(int reset)
{
	struct pair doomed = OPEN_PAIR(), other;

	other = open_pair(doomed.device, (struct pair_options){ .recv_cq = doomed.recv_cq });
	for (int id = 0; id < 2 * DEPTH - 3; id++) {
		deliver_numbered(&other, id, 1);
		expect_numbered(&other, id);
	}
	for (int id = 100; id < 104; id++) {
		deliver_numbered(&other, id, 1);
		deliver_numbered(&doomed, id + 100, 1);
	}
	post_recv(doomed.sender, numbered_target(&doomed, 0));
	MUST(try_set_state(doomed.sender, IBV_QPS_ERR));
	run_command(doomed.device);
	MUST(reset ? try_set_state(doomed.receiver, IBV_QPS_RESET) :
		     ibv_destroy_qp(doomed.receiver));
	MUST(reset ? try_set_state(doomed.sender, IBV_QPS_RESET) : ibv_destroy_qp(doomed.sender));
	for (int id = 100; id < 104; id++)
		expect_numbered(&other, id);
	expect_empty(&doomed, doomed.recv_cq);
	expect_empty(&doomed, doomed.send_cq);
	exchange(&other, 1);
}

void completion_cases(enum provider provider)
{
	run_case("extended-cq/fields", fields, 0);
	run_case("extended-cq/batches", batches, 0);
	if (provider == RXE_PROVIDER)
		return;
	run_case("extended-cq/timestamps", timestamps, 0);
	run_case("purge/destroyed", purged, false);
	run_case("purge/reset", purged, true);
}
