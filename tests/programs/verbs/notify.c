// SPDX-License-Identifier: GPL-2.0
/* Completion events. */
#include "cases.h"

static void once_per_arming(struct variant v)
{
	struct end *end = v.kind == SEND_QUEUE ? requester : responder;

	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	for (int i = 0; i < 3; i++) {
		exchange(2 * i, IBV_SEND_SOLICITED);
		expect_no_cq_event(end);
		arm(end, v.kind, false);
		exchange(2 * i + 1, 0);
		expect_cq_event(end, v.kind);
	}
}

static void solicited_only(struct variant v)
{
	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	arm(responder, RECV_QUEUE, true);
	exchange(1, 0);
	expect_no_cq_event(responder);
	exchange(2, IBV_SEND_SOLICITED);
	expect_cq_event(responder, RECV_QUEUE);
	exchange(3, IBV_SEND_SOLICITED);
	expect_no_cq_event(responder);
}

static void error_is_solicited(struct variant v)
{
	if (responder->identity.is_rxe)
		skip("Soft-RoCE does not count an error as solicited");
	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	post_recv(responder, 1, contiguous(0, 10));
	arm(responder, RECV_QUEUE, true);
	set_state(responder, IBV_QPS_ERR);
	expect_cq_event(responder, RECV_QUEUE);
	expect_status(responder, RECV_QUEUE, 1, IBV_WC_WR_FLUSH_ERR);
}

static void wider_arming_wins(struct variant v)
{
	open_pair(IBV_QPT_RC, SMALL_MEMORY);
	arm(responder, RECV_QUEUE, v.kind);
	arm(responder, RECV_QUEUE, !v.kind);
	exchange(1, 0);
	expect_cq_event(responder, RECV_QUEUE);
}

void notify_cases(void)
{
	run_case(once_per_arming, (struct variant){ .kind = SEND_QUEUE }, "notify/send");
	run_case(once_per_arming, (struct variant){ .kind = RECV_QUEUE }, "notify/receive");
	run_case(solicited_only, PLAIN, "notify/solicited");
	run_case(error_is_solicited, PLAIN, "notify/error-is-solicited");
	run_case(wider_arming_wins, (struct variant){ .kind = true }, "notify/solicited-then-any");
	run_case(wider_arming_wins, (struct variant){ .kind = false }, "notify/any-then-solicited");
}
