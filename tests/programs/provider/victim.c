// SPDX-License-Identifier: GPL-2.0
/* A process with each new kind of object, whose device fails a command or is taken away. */
#include "cases.h"

static const struct ibv_qp_cap small = { 1, 1, 1, 1, 0 };
static const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };

static int reregister(struct ibv_mr *mr)
{
	return ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, mr->addr, mr->length, 0) ?
	       errno : 0;
}

static int resize_srq(struct ibv_srq *srq)
{
	return ibv_modify_srq(srq, &(struct ibv_srq_attr){ .max_wr = 100 }, IBV_SRQ_MAX_WR);
}

static bool has_failed;

static void note(const char *command, int error)
{
	if (error && !has_failed)
		printf("%s %d", command, -error);
	has_failed |= error;
}

/* After a refusal the queues must still have their entries, and the region its pages. */
void victim(void)
{
	struct pair pair = OPEN_PAIR(.srq = true);
	struct ibv_qp *member = CREATE(try_extra_qp(&pair, IBV_QPT_UD, NULL, small));
	int error;

	deliver_numbered(&pair, 0, 1);
	receive_numbered(&pair, 1);
	note("create-qp", try_extra_qp(&pair, IBV_QPT_UD, NULL, small) ? 0 : errno);
	note("modify-mr", reregister(pair.mr));
	note("move-cq", ibv_resize_cq(pair.recv_cq, 100));
	note("move-srq", resize_srq(pair.srq));
	error = ibv_attach_mcast(member, &group, 0);
	note("attach-group", error);
	if (!error)
		note("detach-group", ibv_detach_mcast(member, &group, 0));

	if (!is_lost(pair.device)) {
		send_numbered(&pair, 1);
		expect_numbered(&pair, 0);
		expect_numbered(&pair, 1);
	}
	printf("%s%s\n", has_failed ? "" : "works", is_lost(pair.device) ? ", dead" : "");
}

static struct ibv_mw *bind_window(struct pair *pair, struct ibv_mr *mr)
{
	struct ibv_mw *mw = CREATE(ibv_alloc_mw(pair->pd, IBV_MW_TYPE_2));

	submit_send(pair->sender, &(struct ibv_send_wr){
		.opcode = IBV_WR_BIND_MW,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_mw = { mw, mw->rkey, { mr, (uintptr_t)mr->addr, PAGE, REMOTE_ACCESS } },
	});
	expect_id(pair, pair->send_cq, 0);
	return mw;
}

void hold(bool tidy)
{
	struct pair pair = OPEN_PAIR(.srq = true);
	struct ibv_context *context = pair.device->context;
	struct ibv_mr *mr = map_region(pair.pd, PAGE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	struct ibv_mw *mw = bind_window(&pair, mr);
	struct ibv_xrcd *xrcd = CREATE(try_open_xrcd(context, -1));
	struct ibv_qp_init_attr_ex target = { .qp_type = IBV_QPT_XRC_RECV, .xrcd = xrcd };
	struct ibv_srq *srq = create_xrc_srq(pair.pd, xrcd, pair.recv_cq,
					     (struct ibv_srq_attr){ DEPTH, 1, 0 });
	struct ibv_qp *qps[] = {
		CREATE(try_extra_qp(&pair, IBV_QPT_UD, NULL, small)),
		CREATE(try_extra_qp(&pair, IBV_QPT_UC, NULL, small)),
		CREATE(try_extra_qp(&pair, IBV_QPT_XRC_SEND, NULL, small)),
		CREATE(try_create_qp(target)),
	};

	MUST(ibv_attach_mcast(qps[0], &group, 0));
	MUST(reregister(pair.mr));
	MUST(ibv_resize_cq(pair.recv_cq, 100));
	MUST(resize_srq(pair.srq));
	exchange(&pair, 1);
	rendezvous("holding");
	if (!tidy)
		return;

	/* The device is gone by now. */
	REFUSES(EIO, ibv_resize_cq(pair.recv_cq, 200));
	REFUSES(EIO, resize_srq(pair.srq));
	REFUSES(EIO, reregister(pair.mr));
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		MUST(ibv_destroy_qp(qps[i]));
	MUST(ibv_destroy_srq(srq));
	MUST(ibv_close_xrcd(xrcd));
	MUST(ibv_dealloc_mw(mw));
	unmap_region(mr);
	close_pair(&pair);
	close_device(pair.device);
}
