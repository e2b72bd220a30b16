// SPDX-License-Identifier: GPL-2.0
/* What a device lacks is not advertised, and is refused in a way that leaves all else working. */
#include "cases.h"

#define EXTRA_CAPS	(IBV_DEVICE_XRC | IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B | \
			 IBV_DEVICE_SRQ_RESIZE)

static const struct ibv_qp_cap small = { 1, 1, 1, 1, 0 };
static struct ibv_device_attr_ex attr;
static struct ibv_context *context;
static struct pair pair;

static void on_demand_paging(void)
{
	check(!attr.odp_caps.general_caps, "it is advertised");
	CANNOT_CREATE(EOPNOTSUPP, ibv_reg_mr(pair.pd, pair.mr->addr, PAGE, IBV_ACCESS_ON_DEMAND));
	CANNOT_CREATE(EOPNOTSUPP, ibv_reg_mr(pair.pd, NULL, SIZE_MAX, IBV_ACCESS_ON_DEMAND));
}

static void device_memory(void)
{
	check(!attr.max_dm_size, "it is advertised");
	CANNOT_CREATE(EOPNOTSUPP, ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){ .length = 64 }));
}

static void raw_packets(void)
{
	check(!attr.raw_packet_caps, "they are advertised");
	CANNOT_CREATE(EOPNOTSUPP, try_extra_qp(&pair, IBV_QPT_RAW_PACKET, NULL, small));
}

static void tag_matching(void)
{
	struct ibv_srq_init_attr_ex init = {
		.attr = { DEPTH, 1, 0 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ |
			     IBV_SRQ_INIT_ATTR_TM,
		.srq_type = IBV_SRQT_TM,
		.pd = pair.pd,
		.cq = pair.recv_cq,
		.tm_cap = { 1, 1 },
	};

	check(!attr.tm_caps.max_num_tags, "it is advertised");
	CANNOT_CREATE(EOPNOTSUPP, ibv_create_srq_ex(context, &init));
}

static void persistent_memory(void)
{
	check(!ibv_reg_mr(pair.pd, pair.mr->addr, PAGE, IBV_ACCESS_FLUSH_PERSISTENT),
	      "plain memory passes for persistent");
}

static void all_is_advertised(void)
{
	check(attr.orig_attr.device_cap_flags & IBV_DEVICE_XRC &&
	      attr.orig_attr.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B &&
	      attr.orig_attr.device_cap_flags & IBV_DEVICE_SRQ_RESIZE &&
	      attr.orig_attr.device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS &&
	      attr.orig_attr.max_mw && attr.orig_attr.max_mcast_grp, "something is not advertised");
}

static void group_limits(void)
{
	const struct ibv_device_attr *limits = &attr.orig_attr;
	union ibv_gid group = parse_gid("ff0e::1");

	for (int count = 0; count <= limits->max_mcast_qp_attach; count++) {
		struct ibv_qp *qp = CREATE(try_extra_qp(&pair, IBV_QPT_UD, NULL, small));

		REFUSES(count < limits->max_mcast_qp_attach ? 0 : ENOMEM,
			ibv_attach_mcast(qp, &group, 0));
	}
	REFUSES(EINVAL, ibv_attach_mcast(pair.sender, &group, 0));
}

static void nothing_extra_is_advertised(void)
{
	check(!(attr.orig_attr.device_cap_flags & EXTRA_CAPS) && !attr.orig_attr.max_mw &&
	      !attr.orig_attr.max_mcast_grp, "something is advertised");
}

static void windows(void)
{
	struct ibv_qp_init_attr_ex init = {
		.pd = pair.pd,
		.qp_type = IBV_QPT_RC,
		.send_cq = pair.send_cq,
		.recv_cq = pair.recv_cq,
		.cap = small,
		.send_ops_flags = IBV_QP_EX_WITH_BIND_MW,
	};

	CANNOT_CREATE(EOPNOTSUPP, ibv_alloc_mw(pair.pd, IBV_MW_TYPE_1));
	CANNOT_CREATE(EOPNOTSUPP, try_create_qp(init));
}

static void multicast(void)
{
	struct ibv_qp *qp = CREATE(try_extra_qp(&pair, IBV_QPT_UD, NULL, small));
	struct ibv_ah_attr group = address_of(parse_gid("ff0e::1"), IPV6_GID);

	REFUSES(EOPNOTSUPP, ibv_attach_mcast(qp, &group.grh.dgid, 0));
	CANNOT_CREATE(EINVAL, ibv_create_ah(pair.pd, &group));
}

static void xrc(void)
{
	CANNOT_CREATE(EOPNOTSUPP, try_open_xrcd(context, -1));
	CANNOT_CREATE(EOPNOTSUPP, try_extra_qp(&pair, IBV_QPT_XRC_SEND, NULL, small));
}

static void reshaping(void)
{
	struct ibv_srq_attr size = { .max_wr = 100 };

	REFUSES(EOPNOTSUPP, ibv_resize_cq(pair.recv_cq, 100));
	REFUSES(EOPNOTSUPP, ibv_modify_srq(pair.srq, &size, IBV_SRQ_MAX_WR));
	check(ibv_rereg_mr(pair.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0) &&
	      errno == EOPNOTSUPP, "registering again was not refused");
}

static void uc(void)
{
	CANNOT_CREATE(EOPNOTSUPP, try_extra_qp(&pair, IBV_QPT_UC, NULL, small));
}

static struct ibv_cq_ex *try_cq_with_source_gids(void)
{
	struct pvrdmadv_cq_init_attr own = { .wc_flags = PVRDMADV_WC_EX_WITH_SGID };

	return pvrdmadv_create_cq(context, &(struct ibv_cq_init_attr_ex){ .cqe = 1 }, &own,
				  sizeof(own));
}

static void source_gids(void)
{
	struct pvrdmadv_device_attr own;

	MUST(pvrdmadv_query_device(context, &own, sizeof(own)));
	check(own.device_caps == PVRDMADV_DEVICE_CAPS_LOOPBACK, "the capabilities are %#x",
	      own.device_caps);
	CANNOT_CREATE(EOPNOTSUPP, try_cq_with_source_gids());
}

static void stock_provider(void)
{
	struct ibv_ah *ah = CREATE(ibv_create_ah(pair.pd, &pair.device->own_address));
	struct pvrdmadv_device_attr own;
	struct pvrdmadv_ah_attr ah_attr;

	check(pair.device->provider == STOCK_PROVIDER, "another provider has the device");
	check(!pvrdmadv_is_supported(context->device), "the device is said to be supported");
	REFUSES(EOPNOTSUPP, pvrdmadv_query_device(context, &own, sizeof(own)));
	REFUSES(EOPNOTSUPP, pvrdmadv_query_ah(ah, &ah_attr, sizeof(ah_attr)));
	CANNOT_CREATE(EOPNOTSUPP, try_cq_with_source_gids());
	CANNOT_CREATE(EOPNOTSUPP, pvrdmadv_cq_from_ibv_cq_ex((void *)pair.recv_cq));
}

static void (*body)(void);

static void amid_traffic(int unused)
{
	pair = OPEN_PAIR(.srq = true);
	context = pair.device->context;
	MUST(ibv_query_device_ex(context, NULL, &attr));
	start_message(&pair, 1);
	body();
	check(finish_message(&pair, 1), "a message failed");
	exchange(&pair, 2);
}

static void run_amid_traffic(const char *name, void (*wanted)(void))
{
	body = wanted;
	run_case(name, amid_traffic, 0);
}

void refusal_cases(void)
{
	run_amid_traffic("advertised", all_is_advertised);
	run_amid_traffic("refused/on-demand-paging", on_demand_paging);
	run_amid_traffic("refused/device-memory", device_memory);
	run_amid_traffic("refused/raw-packets", raw_packets);
	run_amid_traffic("refused/tag-matching", tag_matching);
	run_amid_traffic("refused/persistent-memory", persistent_memory);
	run_amid_traffic("refused/one-member-too-many", group_limits);
}

static void each_post_rings(int unused)
{
	check(count_doorbells(2 * DEPTH) == 2 * DEPTH, "a post rang no doorbell");
}

void lacking_cases(void)
{
	run_amid_traffic("not-advertised", nothing_extra_is_advertised);
	run_amid_traffic("windows", windows);
	run_amid_traffic("multicast", multicast);
	run_amid_traffic("xrc", xrc);
	run_amid_traffic("reshape", reshaping);
	run_amid_traffic("uc", uc);
	run_amid_traffic("source-gid", source_gids);
	run_case("quiet-doorbells", each_post_rings, 0);
	posting_cases(RUST_PROVIDER);
	completion_cases(RUST_PROVIDER);
}

void aside_cases(void)
{
	run_amid_traffic("stock-provider", stock_provider);
}
