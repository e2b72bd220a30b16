// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <sys/mman.h>

#include "objects.h"

#define GROUP	{ 0xff, 0x0e, [15] = 1 }

struct object pd, cq, xrcd;
struct ib_uverbs_reg_mr_resp created_mr;
struct ib_uverbs_ex_create_cq_resp created_cq;
struct ib_uverbs_create_srq_resp created_srq;
struct ib_uverbs_create_qp_resp created_qp;

bool is_roce(void)
{
	return !strncmp(device_name, "roce", 4);
}

int adopt(struct object *object, int error, const uint32_t *handle)
{
	if (!error)
		*object = (struct object){ *handle, response.id };
	return error;
}

int create_mr(struct object *mr, void *memory, size_t len, uint32_t access)
{
	return adopt(mr, invoke(CMD(REG_MR),
				IN(reg_mr, .start = (uintptr_t)memory, .length = len,
				   .hca_va = GIB + (uintptr_t)memory % PAGE,
				   .pd_handle = pd.handle, .access_flags = access),
				BYTES(created_mr)), &created_mr.mr_handle);
}

int create_cq(struct object *object, struct ib_uverbs_ex_create_cq command)
{
	return adopt(object, invoke(EX_CMD(CREATE_CQ), BYTES(command), BYTES(created_cq)),
		     &created_cq.base.cq_handle);
}

int create_srq(struct object *srq, enum ibv_srq_type type)
{
	return adopt(srq, invoke(CMD(CREATE_XSRQ),
				 IN(create_xsrq, .srq_type = type, .pd_handle = pd.handle,
				    .max_wr = 20, .max_sge = 2, .srq_limit = 3,
				    .xrcd_handle = xrcd.handle, .cq_handle = cq.handle),
				 BYTES(created_srq)), &created_srq.srq_handle);
}

int create_qp(struct object *qp, enum ibv_qp_type type, struct object domain, struct object *srq)
{
	int error = invoke(CMD(CREATE_QP),
			   IN(create_qp, .user_handle = QP_COOKIE, .qp_type = type,
			      .pd_handle = domain.handle, .send_cq_handle = cq.handle,
			      .recv_cq_handle = cq.handle, .is_srq = !!srq,
			      .srq_handle = srq ? srq->handle : 0,
			      .max_send_wr = 5, .max_recv_wr = 7),
			   BYTES(created_qp));

	if (!error)
		*qp = (struct object){ created_qp.qp_handle, created_qp.qpn };
	return error;
}

int create_xrcd(struct object *object, int fd)
{
	uint32_t handle;

	return adopt(object, invoke(CMD(OPEN_XRCD), IN(open_xrcd, .fd = fd, .oflags = O_CREAT),
				    BYTES(handle)), &handle);
}

/* The core derives the MAC address of a group, and so sends nothing to find it. */
int create_ah(struct object *ah, uint8_t port)
{
	struct ib_uverbs_ah_attr attr = {
		.grh = { .dgid = GROUP, .flow_label = 0x12345, .hop_limit = 6, .traffic_class = 7 },
		.sl = 3, .static_rate = 4, .is_global = 1, .port_num = port,
	};
	uint32_t handle;

	return adopt(ah, invoke(CMD(CREATE_AH), IN(create_ah, .pd_handle = pd.handle, .attr = attr),
				BYTES(handle)), &handle);
}

struct object create_comp_counter(void)
{
	struct ib_uverbs_attr handle = HANDLE(CREATE_COMP_CNTR_HANDLE, 0);

	MUST(call_method(UVERBS_OBJECT_COMP_CNTR, UVERBS_METHOD_COMP_CNTR_CREATE, &handle, 1));
	/* This method has no driver data, but the driver numbers its objects in order. */
	return (struct object){ handle.data, response.id + 1 };
}

int attach_comp_counter(struct object counter, struct object qp, uint32_t events)
{
	return METHOD(QP, QP_ATTACH_COMP_CNTR, HANDLE(QP_ATTACH_COMP_CNTR_HANDLE, qp.handle),
		      HANDLE(QP_ATTACH_COMP_CNTR_CNTR_HANDLE, counter.handle),
		      VALUE(QP_ATTACH_COMP_CNTR_OP_MASK, events));
}

static int plain_pd(struct object *object)
{
	uint32_t handle;

	return adopt(object, invoke(CMD(ALLOC_PD), IN(alloc_pd), BYTES(handle)), &handle);
}

static int plain_xrcd(struct object *object)
{
	return create_xrcd(object, -1);
}

static int plain_mw(struct object *mw)
{
	struct ib_uverbs_alloc_mw_resp out;

	return adopt(mw, invoke(CMD(ALLOC_MW),
				IN(alloc_mw, .pd_handle = pd.handle, .mw_type = IBV_MW_TYPE_1),
				BYTES(out)), &out.mw_handle);
}

static int plain_ah(struct object *ah)
{
	return create_ah(ah, 2);
}

static int plain_mr(struct object *mr)
{
	return create_mr(mr, map_pages(PAGE), PAGE, 0);
}

static int plain_cq(struct object *object)
{
	return create_cq(object, (struct ib_uverbs_ex_create_cq){ .cqe = 8, .comp_channel = -1 });
}

static int plain_srq(struct object *srq)
{
	return create_srq(srq, IBV_SRQT_BASIC);
}

static int plain_qp(struct object *qp)
{
	return create_qp(qp, IBV_QPT_UD, pd, NULL);
}

const struct kind kinds[KINDS] = {
	[PD] = { "pd", plain_pd, CMD(DEALLOC_PD), 0 },
	[XRCD] = { "xrcd", plain_xrcd, CMD(CLOSE_XRCD), 0 },
	[MW] = { "mw", plain_mw, CMD(DEALLOC_MW), 0 },
	[AH] = { "ah", plain_ah, CMD(DESTROY_AH), 0 },
	[MR] = { "mr", plain_mr, CMD(DEREG_MR), 0 },
	[CQ] = { "cq", plain_cq, CMD(DESTROY_CQ), sizeof(struct ib_uverbs_destroy_cq_resp) },
	[SRQ] = { "srq", plain_srq, CMD(DESTROY_SRQ), sizeof(struct ib_uverbs_destroy_srq_resp) },
	[QP] = { "qp", plain_qp, CMD(DESTROY_QP), sizeof(struct ib_uverbs_destroy_qp_resp) },
};

struct object make(int kind)
{
	struct object object;

	MUST(kinds[kind].create(&object));
	read_journal();
	return object;
}

void create_parents(void)
{
	pd = make(PD);
	cq = make(CQ);
	xrcd = make(XRCD);
}

/* The commands that have a response all look like that of a CQ, and the others are a handle. */
int destroy(int kind, struct object object, transport *through)
{
	const struct kind *it = &kinds[kind];
	uint64_t out;

	if (!it->response_size)
		return through(it->destroy, BYTES(object.handle), NO_OUT);
	return through(it->destroy, IN(destroy_cq, .cq_handle = object.handle),
		       (struct bytes){ &out, it->response_size });
}

int init_qp(struct object qp, uint8_t port)
{
	return invoke(CMD(MODIFY_QP),
		      IN(modify_qp, .qp_handle = qp.handle, .qp_state = IBV_QPS_INIT,
			 .attr_mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY,
			 .port_num = port), NO_OUT);
}

int multicast(uint32_t command, struct object qp, uint16_t lid)
{
	return submit(command, IN(attach_mcast, .gid = GROUP, .qp_handle = qp.handle, .mlid = lid),
		      NO_OUT);
}

struct queue *map_queue(void)
{
	void *queue = mmap(NULL, QUEUE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, device_fd,
			   response.offset);

	check(queue != MAP_FAILED, "mapping the queue: %m");
	return queue;
}

int ring(struct object qp)
{
	struct ib_uverbs_post_send_resp out;

	return submit(CMD(POST_SEND),
		      IN(post_send, .qp_handle = qp.handle,
			 .wqe_size = sizeof(struct ib_uverbs_send_wr)), BYTES(out));
}
