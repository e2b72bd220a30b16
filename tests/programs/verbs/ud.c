// SPDX-License-Identifier: GPL-2.0
/* Datagrams, and the network header that comes before each. */
#include <arpa/inet.h>
#include <netinet/ip.h>

#include "cases.h"

#define HEADER_AT	101
#define DATA_AT		4093

static void check_address(const char *what, const void *got, const struct end *end, size_t size)
{
	if (memcmp(got, end->identity.gid.raw + sizeof(union ibv_gid) - size, size))
		fail("the header's %s is not the %s's address", what, end->name);
}

static void check_ipv4_header(const uint8_t *bytes)
{
	struct iphdr ip;
	uint32_t sum = 0;

	memcpy(&ip, bytes, sizeof(ip));
	check_equal("the IP version", ip.version, 4);
	check_equal("the IP protocol", ip.protocol, IPPROTO_UDP);
	check_address("source", &ip.saddr, requester, 4);
	check_address("destination", &ip.daddr, responder, 4);
	for (size_t i = 0; i < sizeof(ip); i += 2)
		sum += bytes[i] << 8 | bytes[i + 1];
	/* Soft-RoCE computes no checksum for what it sends to itself. */
	if (!requester->identity.is_rxe || !responder->identity.is_rxe)
		check_equal("the sum of the IP header", sum % 0xffff, 0);
}

static void check_header(const struct ibv_wc *wc)
{
	bool ipv4 = IN6_IS_ADDR_V4MAPPED((struct in6_addr *)responder->identity.gid.raw);
	struct bytes header = accept_bytes(responder, (struct span){ HEADER_AT, GRH_SIZE });
	struct ibv_grh grh;

	/* UCX looks for the header's type here, where mlx5 puts it. */
	if (!responder->identity.is_rxe)
		check_equal("sl", wc->sl, responder->identity.roce_v1 ? 0 : 1 + ipv4);
	if (!responder->identity.roce_v1 && ipv4) {
		check_ipv4_header(header.data + GRH_SIZE - sizeof(struct iphdr));
		return;
	}
	memcpy(&grh, header.data, sizeof(grh));
	check_equal("the IP version", ntohl(grh.version_tclass_flow) >> 28, 6);
	check_address("source", &grh.sgid, requester, 16);
	check_address("destination", &grh.dgid, responder, 16);
}

static void post_datagram_buffer(uint32_t length)
{
	post_recv(responder, 1, (struct layout){
		.count = length ? 3 : 1,
		.span = {
			{ HEADER_AT, GRH_SIZE },
			{ DATA_AT, (length + 1) / 2 },
			{ DATA_AT + (length + 1) / 2, length / 2 },
		},
	});
}

static void send_datagram(struct variant v, uint64_t id, uint32_t qkey)
{
	struct work work = request_for(v.opcode, id, scattered(8191, v.length), 0);

	/* Soft-RoCE's provider adds a list up wrongly in ibv_wr_*(). */
	if (v.builder && requester->identity.is_rxe)
		work.layout = contiguous(8191, v.length);
	work.qkey = qkey;
	fill_data(requester, work.layout, id);
	post_send(requester, work);
	expect_sent(&work);
}

static void expect_datagram(struct variant v, uint64_t id)
{
	struct work work = request_for(v.opcode, id, contiguous(0, 0), 0);
	struct ibv_wc wc = expect_received(1, &work, GRH_SIZE + v.length);

	check_equal("the GRH flag", wc.wc_flags & IBV_WC_GRH, IBV_WC_GRH);
	check_equal("src_qp", wc.src_qp, requester->qpn[0]);
	check_header(&wc);
	expect_data(responder, contiguous(DATA_AT, v.length), id);
}

void one_datagram(struct variant v)
{
	create_pair((struct setup){ .type = IBV_QPT_UD, .builder = v.builder });
	connect_pair(default_path());
	post_datagram_buffer(v.length);
	send_datagram(v, 1, QKEY);
	expect_datagram(v, 1);
}

static void wrong_qkey(struct variant v)
{
	open_pair(IBV_QPT_UD, SMALL_MEMORY);
	post_datagram_buffer(v.length);
	send_datagram(v, 1, QKEY + 1);
	send_datagram(v, 2, QKEY);
	expect_datagram(v, 2);
}

/* A Q_Key with its top bit set stands for the sending QP's own. */
static void own_qkey(struct variant v)
{
	if (requester->identity.is_rxe)
		skip("Soft-RoCE sends such a Q_Key as it is");
	open_pair(IBV_QPT_UD, SMALL_MEMORY);
	post_datagram_buffer(v.length);
	send_datagram(v, 1, 0x80000000);
	expect_datagram(v, 1);
}

void ud_cases(void)
{
	const uint32_t mtu = requester->identity.mtu;
	const uint32_t lengths[] = { 0, 1, mtu - 1, mtu };
	const struct variant small = { .opcode = IBV_WR_SEND, .length = 77 };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct variant v = { .opcode = IBV_WR_SEND, .length = lengths[i] };

		run_case(one_datagram, v, "ud/send/%u", v.length);
		v.opcode = IBV_WR_SEND_WITH_IMM;
		run_case(one_datagram, v, "ud/send-imm/%u", v.length);
	}
	run_case(wrong_qkey, small, "ud/wrong-qkey");
	run_case(own_qkey, small, "ud/own-qkey");
}
