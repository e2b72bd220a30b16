// SPDX-License-Identifier: GPL-2.0
/* What two processes can share: a context with its PDs and regions, and an XRC domain. */
#include <sys/mman.h>

#include "cases.h"

static struct ibv_qp *create_qp(struct ibv_pd *pd, enum ibv_qp_type type, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr_ex attr = {
		.pd = pd,
		.qp_type = type,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { DEPTH, DEPTH, 1, 1, 0 },
	};

	return CREATE(try_create_qp(attr));
}

/* Copies within the owner's memory, which is not its own since the fork. */
static void importer(const struct pair *owner)
{
	struct ibv_context *context = CREATE(ibv_import_device(dup(owner->pd->context->cmd_fd)));
	struct ibv_pd *pd = CREATE(ibv_import_pd(context, owner->pd->handle));
	struct ibv_mr *mr = CREATE(ibv_import_mr(pd, owner->mr->handle));
	struct ibv_cq *cq = CREATE(ibv_create_cq(context, DEPTH, NULL, NULL, 0));
	struct ibv_qp *qp = create_qp(pd, IBV_QPT_RC, cq);

	check(mr->lkey == owner->mr->lkey && mr->rkey == owner->mr->rkey &&
	      mr->length == PAIR_MEMORY, "the imported region differs");
	check(!ibv_import_mr(pd, 0xffff), "a region that does not exist was imported");
	connect_qp(qp, qp, own_path(owner->device, RNR_1_MS));
	post_send(qp, IBV_WR_RDMA_WRITE, span(owner->mr, 0, PAIR_HALF),
		  span(owner->mr, PAIR_HALF, PAIR_HALF));
	expect_status(owner->device, cq, IBV_WC_SUCCESS);

	MUST(ibv_destroy_qp(qp));
	MUST(ibv_destroy_cq(cq));
	ibv_unimport_mr(mr);
	ibv_unimport_pd(pd);
	MUST(ibv_close_device(context));
}

static void imported(int unused)
{
	struct pair owner = OPEN_PAIR();
	pid_t child;

	fill(owner.mr->addr, PAIR_HALF, 1);
	child = spawn();
	if (!child) {
		importer(&owner);
		exit(EXIT_SUCCESS);
	}
	expect_success_of(child);
	check(holds(inbox(&owner, 0), PAIR_HALF, 1), "the importer's write is missing");
	exchange(&owner, 2);
	close_pair(&owner);
}

/* What the processes of the XRC case tell each other. */
static struct board {
	atomic_uint initiator, target, srq, opened;
} *board;

static unsigned int await(atomic_uint *number)
{
	for (int64_t began = now_us(); !*number;)
		keep_waiting(began, "the other process");
	return *number;
}

static struct ibv_qp *try_open_target(struct ibv_xrcd *xrcd)
{
	return ibv_open_qp(xrcd->context, &(struct ibv_qp_open_attr){
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = await(&board->target),
		.xrcd = xrcd,
		.qp_type = IBV_QPT_XRC_RECV,
	});
}

/* Creates the target, takes one message through it, and exits with all that it has. */
static void creator(int file)
{
	struct pair pair = OPEN_PAIR();
	struct ibv_qp_attr path = own_path(pair.device, RNR_1_MS);
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_XRC_RECV,
		.xrcd = CREATE(try_open_xrcd(pair.device->context, file)),
	};
	struct ibv_qp *target = CREATE(try_create_qp(attr));

	path.dest_qp_num = await(&board->initiator);
	MUST(try_start_qp(target, path));
	board->srq = receive_by_xrc(&pair, attr.xrcd, 1);
	board->target = target->qp_num;
	expect_numbered(&pair, 1);
	await(&board->opened);
}

static void shared_target(int unused)
{
	int file = memfd_create("domain", 0);
	struct ibv_qp *initiator, *target;
	struct ibv_xrcd *xrcd, *other;
	struct pair pair;
	pid_t child;

	board = map_shared_pages(PAGE);
	child = spawn();
	if (!child) {
		creator(file);
		exit(EXIT_SUCCESS);
	}
	pair = OPEN_PAIR();
	initiator = create_qp(pair.pd, IBV_QPT_XRC_SEND, pair.send_cq);
	board->initiator = initiator->qp_num;
	xrcd = CREATE(try_open_xrcd(pair.device->context, file));
	other = CREATE(try_open_xrcd(pair.device->context, -1));
	CANNOT_CREATE(EINVAL, try_open_target(other));
	target = CREATE(try_open_target(xrcd));
	connect_qp(initiator, target, own_path(pair.device, RNR_1_MS));

	/* One connection reaches each process's SRQ, and outlasts the one that made its target. */
	send_by_xrc(&pair, initiator, receive_by_xrc(&pair, xrcd, 0), 0);
	expect_numbered(&pair, 0);
	send_by_xrc(&pair, initiator, board->srq, 1);
	board->opened = true;
	expect_success_of(child);
	send_by_xrc(&pair, initiator, receive_by_xrc(&pair, xrcd, 2), 2);
	expect_numbered(&pair, 2);
	check(state_of(target) == IBV_QPS_RTR || state_of(target) == IBV_QPS_RTS,
	      "the target has failed");
	MUST(ibv_destroy_qp(target));
	CANNOT_CREATE(EINVAL, try_open_target(xrcd));
}

void sharing_cases(void)
{
	run_case("share/context-pd-and-region", imported, 0);
	run_case("share/xrc-target", shared_target, 0);
}
