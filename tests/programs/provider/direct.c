// SPDX-License-Identifier: GPL-2.0
/* The functions of pvrdmadv.h. */
#include "cases.h"

#define ALL_CAPS	(PVRDMADV_DEVICE_CAPS_SOURCE_GID | PVRDMADV_DEVICE_CAPS_LOOPBACK | \
			 PVRDMADV_DEVICE_CAPS_QUIET_DOORBELLS)

static void device_attributes(int unused)
{
	struct ibv_context *context = open_device()->context;
	struct {
		struct pvrdmadv_device_attr attr;
		uint64_t newer;
	} out = { .newer = 1 };

	check(pvrdmadv_is_supported(context->device), "the device is not supported");
	REFUSES(EINVAL, pvrdmadv_query_device(context, &out.attr, sizeof(out.attr) - 1));
	MUST(pvrdmadv_query_device(context, &out.attr, sizeof(out)));
	check(out.attr.device_caps == ALL_CAPS && out.attr.max_inline_data == 944 && !out.newer,
	      "the attributes are wrong");
}

static struct pvrdmadv_ah_attr query_address(struct ibv_pd *pd, struct ibv_ah_attr address)
{
	struct ibv_ah *ah = CREATE(ibv_create_ah(pd, &address));
	struct pvrdmadv_ah_attr attr;

	MUST(pvrdmadv_query_ah(ah, &attr, sizeof(attr)));
	return attr;
}

static void address_handles(int unused)
{
	struct pair pair = OPEN_PAIR();
	struct pvrdmadv_ah_attr attr = query_address(pair.pd, pair.device->own_address);

	check(attr.flags == PVRDMADV_AH_LOOPBACK, "our own address does not loop back");
	attr = query_address(pair.pd, address_of(parse_gid("::ffff:239.1.2.3"), IPV4_GID));
	check(!attr.flags && !memcmp(attr.dmac, "\x01\x00\x5e\x01\x02\x03", sizeof(attr.dmac)),
	      "a group's address is wrong");
}

static struct ibv_cq_ex *try_cq(struct device *device, uint64_t wc_flags, uint32_t size)
{
	struct pvrdmadv_cq_init_attr own = { .wc_flags = wc_flags };

	return pvrdmadv_create_cq(device->context, &(struct ibv_cq_init_attr_ex){ .cqe = DEPTH },
				  &own, size);
}

/* Returns the CQ that has a datagram from and to our GID @index, and is being polled. */
static struct pvrdmadv_cq *receive_from(int index, uint64_t wc_flags, union ibv_gid *gid)
{
	struct device *device = open_device();
	struct ibv_cq_ex *cq = CREATE(try_cq(device, wc_flags, sizeof(struct pvrdmadv_cq_init_attr)));
	struct pair pair;

	MUST(ibv_query_gid(device->context, PORT, index, gid));
	device->own_address = address_of(*gid, index);
	pair = open_pair(device, (struct pair_options){ .type = IBV_QPT_UD, .recv_cq = (void *)cq });
	start_message(&pair, 1);
	for (int64_t began = now_us(); ibv_start_poll(cq, &(struct ibv_poll_cq_attr){});)
		keep_waiting(began, "a datagram");
	return CREATE(pvrdmadv_cq_from_ibv_cq_ex(cq));
}

static void known_sender(int index)
{
	enum pvrdmadv_network_type type;
	union ibv_gid own, gid;
	struct pvrdmadv_cq *cq = receive_from(index, PVRDMADV_WC_EX_WITH_SGID, &own);

	MUST(pvrdmadv_wc_read_sgid(cq, &gid));
	check(!memcmp(&gid, &own, sizeof(gid)), "the source GID is wrong");
	MUST(pvrdmadv_wc_read_network_type(cq, &type));
	check(type == (index == IPV4_GID ? PVRDMADV_NETWORK_IPV4 : PVRDMADV_NETWORK_IPV6),
	      "the network type is %d", type);
}

static void source_not_asked_for(int unused)
{
	union ibv_gid gid;

	REFUSES(ENOENT, pvrdmadv_wc_read_sgid(receive_from(IPV4_GID, 0, &gid), &gid));
}

static void bad_cq(int unused)
{
	struct device *device = open_device();

	CANNOT_CREATE(EOPNOTSUPP, try_cq(device, 1 << 1, sizeof(struct pvrdmadv_cq_init_attr)));
	CANNOT_CREATE(EINVAL, try_cq(device, 0, sizeof(struct pvrdmadv_cq_init_attr) - 1));
}

void direct_cases(void)
{
	run_case("direct/device", device_attributes, 0);
	run_case("direct/address-handles", address_handles, 0);
	run_case("direct/source/link-local", known_sender, 0);
	run_case("direct/source/ipv4", known_sender, IPV4_GID);
	run_case("direct/source/ipv6", known_sender, IPV6_GID);
	run_case("direct/source/not-asked-for", source_not_asked_for, 0);
	run_case("direct/bad-cq", bad_cq, 0);
}
