// SPDX-License-Identifier: GPL-2.0
/*
 * On loading, sends one datagram to eth0's own IPv4 GID, and logs what its
 * completion and the port's counters say about it.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/cleanup.h>
#include <linux/etherdevice.h>
#include <linux/iopoll.h>
#include <linux/module.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_source_gid.h>

#define PORT		1
#define GID_INDEX	1
#define QKEY		0x11223344
#define GREETING	"hello over RDMA"

struct message {
	char sent[sizeof(GREETING)];
	union rdma_network_hdr header;
	char received[sizeof(GREETING)];
};

/* Returns how many datagrams the loopback bit has kept inside the device, or an error. */
static s64 count_loopbacks(struct ib_device *device)
{
	struct rdma_hw_stats *stats;
	s64 count = -EOPNOTSUPP;

	if (!device->ops.alloc_hw_port_stats)
		return count;
	stats = device->ops.alloc_hw_port_stats(device, PORT);
	if (!stats)
		return -ENOMEM;
	if (device->ops.get_hw_stats(device, stats, PORT, 0) < 0)
		count = -EIO;
	for (int i = 0; count == -EOPNOTSUPP && i < stats->num_counters; i++)
		if (!strcmp(stats->descs[i].name, "loopback_by_flag"))
			count = stats->value[i];
	rdma_free_hw_stats_struct(stats);
	return count;
}

static int make_ready(struct ib_qp *qp)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_INIT, .port_num = PORT, .qkey = QKEY };
	int error;

	error = ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY);
	attr.qp_state = IB_QPS_RTR;
	error = error ?: ib_modify_qp(qp, &attr, IB_QP_STATE);
	attr.qp_state = IB_QPS_RTS;
	return error ?: ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_SQ_PSN);
}

static int post_to_self(struct ib_qp *qp, struct ib_ah *ah, u64 dma)
{
	const size_t split = offsetof(struct message, header);
	struct ib_sge from = { dma, sizeof(GREETING), ah->pd->local_dma_lkey };
	struct ib_sge to = { dma + split, sizeof(struct message) - split, from.lkey };
	struct ib_recv_wr receive = { .sg_list = &to, .num_sge = 1 };
	struct ib_ud_wr send = {
		.wr = { .opcode = IB_WR_SEND, .sg_list = &from, .num_sge = 1 },
		.ah = ah,
		.remote_qpn = qp->qp_num,
		.remote_qkey = QKEY,
	};

	return make_ready(qp) ?: ib_post_recv(qp, &receive, NULL) ?:
	       ib_post_send(qp, &send.wr, NULL);
}

/* The QP is gone on return, and with it any access to the message at @dma. */
static int send_to_self(struct ib_ah *ah, u64 dma, struct ib_wc *wc, union ib_gid *sgid)
{
	struct ib_cq *cq = ib_create_source_gid_cq(ah->device, NULL, 2);
	struct ib_qp_init_attr attr = {
		.qp_type = IB_QPT_UD,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};
	struct ib_qp *qp;
	int count, error;

	if (IS_ERR(cq))
		return PTR_ERR(cq);
	qp = ib_create_qp(ah->pd, &attr);
	error = PTR_ERR_OR_ZERO(qp);
	if (error)
		goto free_cq;
	error = post_to_self(qp, ah, dma) ?:
		read_poll_timeout(ib_poll_source_gid_cq, count, count, USEC_PER_MSEC,
				  20 * USEC_PER_SEC, false, cq, 1, wc, sgid);
	if (!error && (count < 0 || wc->status != IB_WC_SUCCESS))
		error = -EIO;
	ib_destroy_qp(qp);
free_cq:
	ib_free_cq(cq);
	return error;
}

static const char *header_type(const struct ib_wc *wc)
{
	if (!(wc->wc_flags & IB_WC_WITH_NETWORK_HDR_TYPE))
		return "not given";
	switch (wc->network_hdr_type) {
	case RDMA_NETWORK_ROCE_V1:
		return "RoCEv1";
	case RDMA_NETWORK_IPV4:
		return "IPv4";
	case RDMA_NETWORK_IPV6:
		return "IPv6";
	default:
		return "unknown";
	}
}

static int demonstrate(struct ib_ah *ah)
{
	struct message *message __free(kfree) = kzalloc_obj(*message);
	s64 before = count_loopbacks(ah->device), after;
	union ib_gid sgid;
	struct ib_wc wc;
	int error;
	u64 dma;

	if (before < 0)
		return before;
	if (!message)
		return -ENOMEM;
	strscpy(message->sent, GREETING);
	dma = ib_dma_map_single(ah->device, message, sizeof(*message), DMA_BIDIRECTIONAL);
	if (ib_dma_mapping_error(ah->device, dma))
		return -ENOMEM;
	error = send_to_self(ah, dma, &wc, &sgid);
	ib_dma_unmap_single(ah->device, dma, sizeof(*message), DMA_BIDIRECTIONAL);
	if (error)
		return error;
	after = count_loopbacks(ah->device);
	if (after < 0)
		return after;
	pr_info("received \"%.*s\": header type %s, source GID %pI6c, %s\n", (int)sizeof(GREETING),
		message->received, header_type(&wc), &sgid,
		after > before ? "looped back" : "not looped back");
	return 0;
}

static int demonstrate_on(struct ib_device *device, const u8 *mac)
{
	struct rdma_ah_attr address = { .type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = PORT };
	union ib_gid gid;
	struct ib_pd *pd;
	struct ib_ah *ah;
	int error;

	error = rdma_query_gid(device, PORT, GID_INDEX, &gid);
	if (error)
		return error;
	rdma_ah_set_grh(&address, &gid, 0, GID_INDEX, 64, 0);
	ether_addr_copy(address.roce.dmac, mac);

	pd = ib_alloc_pd(device, 0);
	if (IS_ERR(pd))
		return PTR_ERR(pd);
	ah = rdma_create_ah(pd, &address, RDMA_CREATE_AH_SLEEPABLE);
	error = PTR_ERR_OR_ZERO(ah);
	if (!error) {
		error = demonstrate(ah);
		rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
	}
	ib_dealloc_pd(pd);
	return error;
}

static int __init demo_init(void)
{
	struct net_device *netdev = dev_get_by_name(&init_net, "eth0");
	struct ib_device *device;
	int error = -ENODEV;

	if (!netdev)
		return error;
	device = ib_device_get_by_netdev(netdev, RDMA_DRIVER_UNKNOWN);
	if (device) {
		error = demonstrate_on(device, netdev->dev_addr);
		ib_device_put(device);
	}
	dev_put(netdev);
	return error;
}
module_init(demo_init);

static void __exit demo_exit(void)
{
}
module_exit(demo_exit);

MODULE_DESCRIPTION("Shows one UD message's header type, source GID and loopback");
MODULE_LICENSE("GPL");
