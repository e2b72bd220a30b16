// SPDX-License-Identifier: GPL-2.0
/* Datagrams for a group. */
#include "cases.h"

#define LENGTH	333
#define SLOT	1000

enum family { IPV4, IPV6 };

static struct group group;

static void join(struct end *end)
{
	/* Soft-RoCE gets its frames from the IP stack, which it does not tell of the group. */
	if (end->identity.is_rxe && !group.through_cm)
		CALL(end, OP_IP_JOIN, .group = group);
	CALL(end, OP_JOIN, .group = group);
}

static struct group group_of(enum family family, bool through_cm)
{
	return (struct group){
		.gid = parse_gid(family == IPV4 ? "::ffff:239.1.2.3" : "ff0e::1:2:3"),
		.sgid_index = family == IPV4 ? IPV4_GID : IPV6_GID,
		.through_cm = through_cm,
	};
}

/* Both of the responder's QPs join, and the requester's first sends. */
static void open_group(struct group wanted, uint32_t create_flags)
{
	struct setup setup = { .type = IBV_QPT_UD, .qps = MAX_QPS };

	group = wanted;
	create_end(responder, setup);
	setup.create_flags = create_flags;
	create_end(requester, setup);
	for (int i = MAX_QPS - 1; i >= 0; i--) {
		use_qp(i);
		connect_pair(default_path());
		join(responder);
	}
	/* This is how a sender learns the address from rdma_cm. */
	if (group.through_cm)
		join(requester);
	CALL(requester, OP_AIM_AT_GROUP, .group = group);
}

static uint32_t slot_of(int qp)
{
	return (1 + qp) * SLOT;
}

static void listen_on(struct end *end, int qp)
{
	end->qp = qp;
	post_recv(end, qp, contiguous(slot_of(qp), GRH_SIZE + LENGTH));
}

static void send_to_group(uint64_t seed)
{
	struct work work = request_for(IBV_WR_SEND, seed, scattered(5, LENGTH), 0);

	requester->qp = 0;
	fill_data(requester, work.layout, seed);
	post_send(requester, work);
	expect_sent(&work);
}

/* Members get their copies in any order. @qps has a bit for each that must get one. */
static void expect_copies(struct end *end, unsigned int qps, uint64_t seed)
{
	size_t size = group.sgid_index == IPV4_GID ? 4 : sizeof(group.gid);

	while (qps) {
		struct reply reply = CALL(end, OP_POLL, .queue = RECV_QUEUE,
					  .wait_ms = PATIENCE_US / 1000);
		uint64_t qp = reply.wc.wr_id;
		struct bytes header;

		check(reply.found, "%s: a member got nothing", end->name);
		check_equal("the status", reply.wc.status, IBV_WC_SUCCESS);
		check(qp < MAX_QPS && qps & 1 << qp, "%s: a QP that should not got one", end->name);
		check_equal("qp_num", reply.wc.qp_num, end->qpn[qp]);
		check_equal("src_qp", reply.wc.src_qp, requester->qpn[0]);
		check_equal("byte_len", reply.wc.byte_len, GRH_SIZE + LENGTH);
		header = accept_bytes(end, (struct span){ slot_of(qp), GRH_SIZE });
		check(!memcmp(header.data + GRH_SIZE - size,
			      group.gid.raw + sizeof(group.gid) - size, size),
		      "the header's destination is not the group");
		expect_data(end, contiguous(slot_of(qp) + GRH_SIZE, LENGTH), seed);
		qps &= ~(1 << qp);
	}
	expect_no_completion(end, RECV_QUEUE);
}

static void reach_both(uint64_t seed)
{
	listen_on(responder, 0);
	listen_on(responder, 1);
	send_to_group(seed);
	expect_copies(responder, 0b11, seed);
}

static void each_member(struct variant v)
{
	open_group(group_of(v.kind, false), 0);
	reach_both(1);
}

static void through_cm(struct variant v)
{
	open_group(group_of(IPV4, true), 0);
	reach_both(1);
}

static void detached(struct variant v)
{
	open_group(group_of(v.kind, false), 0);
	CALL(responder, OP_LEAVE);
	listen_on(responder, 0);
	listen_on(responder, 1);
	send_to_group(1);
	expect_copies(responder, 0b10, 1);
}

static void beside_ip(struct variant v)
{
	open_group(group_of(v.kind, false), 0);
	CALL(responder, OP_IP_JOIN, .group = group);
	reach_both(1);
	CALL(requester, OP_IP_SEND, .group = group);
	CALL(responder, OP_IP_RECEIVE, .group = group);
}

/* The flag keeps a datagram from its sender, and from no other member on the port. */
static void own_datagram(struct variant v)
{
	if (requester->identity.is_rxe && v.kind)
		skip("Soft-RoCE has no flags for a new QP");
	open_group(group_of(IPV4, false), v.kind);
	for (int qp = 0; qp < MAX_QPS; qp++) {
		listen_on(requester, qp);
		join(requester);
	}
	reach_both(1);
	expect_copies(requester, v.kind ? 0b10 : 0b11, 1);
}

void multicast_cases(void)
{
	for (struct variant v = { .kind = IPV4 }; v.kind <= IPV6; v.kind++) {
		const char *family = v.kind == IPV4 ? "ipv4" : "ipv6";

		run_case(each_member, v, "multicast/%s/each-member", family);
		run_case(detached, v, "multicast/%s/detached", family);
		run_case(beside_ip, v, "multicast/%s/beside-ip", family);
	}
	/* On RoCEv2 the kernel's rdma_cm joins no IPv6 group, whatever the device. */
	run_case(through_cm, PLAIN, "multicast/ipv4/rdma-cm");
	run_case(own_datagram, PLAIN, "multicast/own-datagram/heard");
	run_case(own_datagram, (struct variant){ .kind = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB },
		 "multicast/own-datagram/blocked");
}
