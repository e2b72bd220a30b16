// SPDX-License-Identifier: GPL-2.0
/*
 * Hand-made frames from the other guest. A flawed one must be dropped and
 * counted, and must not disturb the sound one that follows with the same PSN.
 */
#include <arpa/inet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include "cases.h"

#define ROCE_PORT	4791
/* Tells these frames from a device's in a capture. */
#define SOURCE_PORT	9
#define OPCODE_RC_SEND	0x04
#define OPCODE_UD_SEND	0x64
#define MIGRATED	0x40
#define PAYLOAD_AT	1000

enum flaw {
	SOUND, LIMITED_PKEY, MIGREQ, BAD_ICRC, BAD_PAYLOAD, CUT_IN_HEADER, CUT_AT_END, BAD_OPCODE,
	BAD_VERSION, UNKNOWN_QP, OTHER_TYPE, EMPTY_PKEY, OTHER_PKEY, OTHER_QKEY, OTHER_SOURCE,
	OTHER_DESTINATION,
};

static const struct vector {
	const char *name;
	enum ibv_qp_type type;
	enum flaw flaw;
	const char *counter;	/* NULL: the frame is accepted */
} vectors[] = {
	{ "accepted/rc", IBV_QPT_RC, SOUND, NULL },
	{ "accepted/ud", IBV_QPT_UD, SOUND, NULL },
	{ "accepted/limited-pkey", IBV_QPT_RC, LIMITED_PKEY, NULL },
	{ "accepted/migreq", IBV_QPT_RC, MIGREQ, NULL },
	{ "dropped/icrc", IBV_QPT_RC, BAD_ICRC, "rx_drop_icrc" },
	{ "dropped/payload", IBV_QPT_UD, BAD_PAYLOAD, "rx_drop_icrc" },
	{ "dropped/cut-in-header", IBV_QPT_RC, CUT_IN_HEADER, "rx_drop_malformed" },
	{ "dropped/cut-at-end", IBV_QPT_RC, CUT_AT_END, "rx_drop_malformed" },
	{ "dropped/opcode", IBV_QPT_RC, BAD_OPCODE, "rx_drop_malformed" },
	{ "dropped/version", IBV_QPT_RC, BAD_VERSION, "rx_drop_malformed" },
	{ "dropped/unknown-qp", IBV_QPT_RC, UNKNOWN_QP, "rx_drop_unknown_qp" },
	{ "dropped/qp-type", IBV_QPT_RC, OTHER_TYPE, "rx_drop_qp_state" },
	{ "dropped/empty-pkey", IBV_QPT_RC, EMPTY_PKEY, "rx_drop_pkey" },
	{ "dropped/other-pkey", IBV_QPT_UD, OTHER_PKEY, "rx_drop_pkey" },
	{ "dropped/qkey", IBV_QPT_UD, OTHER_QKEY, "rx_drop_qkey" },
	{ "dropped/source", IBV_QPT_RC, OTHER_SOURCE, "rx_drop_address" },
	{ "dropped/destination", IBV_QPT_UD, OTHER_DESTINATION, "rx_drop_address" },
};

/* From the IP header on. @rest holds a DETH if there is one, the payload and the ICRC. */
struct packet {
	struct iphdr ip;
	struct udphdr udp;
	uint8_t opcode;
	uint8_t flags;
	uint16_t pkey;
	uint32_t qpn;
	uint32_t psn;
	uint32_t rest[5];
};

static uint32_t crc32_update(uint32_t crc, const void *data, size_t size)
{
	for (const uint8_t *byte = data; size--; byte++) {
		crc ^= *byte;
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
	}
	return crc;
}

/* Fields that may change on the way count as all ones. */
static uint32_t icrc(struct packet packet, size_t size)
{
	const uint64_t absent_lrh = -1;

	packet.ip.tos = 0xff;
	packet.ip.ttl = 0xff;
	packet.ip.check = 0xffff;
	packet.udp.check = 0xffff;
	packet.qpn |= htonl(0xff000000);
	return htole32(~crc32_update(crc32_update(~0, &absent_lrh, 8), &packet, size));
}

static uint16_t ip_checksum(const struct iphdr *ip)
{
	uint16_t words[sizeof(*ip) / 2];
	uint32_t sum = 0;

	memcpy(words, ip, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	return ~(sum % 0xffff);
}

static uint32_t ipv4_address(const struct end *end, bool changed)
{
	uint32_t address;

	memcpy(&address, end->identity.gid.raw + 12, sizeof(address));
	return address ^ htonl(changed ? 0x40 : 0);
}

static uint16_t pkey_for(enum flaw flaw)
{
	if (flaw == LIMITED_PKEY)
		return 0x7fff;
	if (flaw == EMPTY_PKEY)
		return 0x8000;
	return flaw == OTHER_PKEY ? 0xfffe : 0xffff;
}

static void inject(enum ibv_qp_type type, enum flaw flaw, uint64_t payload)
{
	bool datagram = (type == IBV_QPT_UD) != (flaw == OTHER_TYPE);
	int words = datagram ? 4 : 2;
	size_t size = offsetof(struct packet, rest) + 4 * (words + 1);
	struct packet packet = {
		.ip = {
			.version = 4,
			.ihl = 5,
			.tot_len = htons(size),
			.frag_off = htons(IP_DF),
			.ttl = 64,
			.protocol = IPPROTO_UDP,
			.saddr = ipv4_address(requester, flaw == OTHER_SOURCE),
			.daddr = ipv4_address(responder, flaw == OTHER_DESTINATION),
		},
		.udp = {
			.source = htons(SOURCE_PORT),
			.dest = htons(ROCE_PORT),
			.len = htons(size - sizeof(struct iphdr)),
		},
		.opcode = flaw == BAD_OPCODE ? 0x1f : datagram ? OPCODE_UD_SEND : OPCODE_RC_SEND,
		.flags = flaw == MIGREQ ? MIGRATED : flaw == BAD_VERSION,
		.pkey = htons(pkey_for(flaw)),
		.qpn = htonl(flaw == UNKNOWN_QP ? 0xabcdef : responder->qpn[0]),
		.psn = htonl(default_path().rq_psn),
		.rest = { htonl(QKEY + (flaw == OTHER_QKEY)), htonl(requester->qpn[0]) },
	};
	struct ether_header ethernet = { .ether_type = htons(ETHERTYPE_IP) };
	struct frame frame = { .length = sizeof(ethernet) + size };

	memcpy(&packet.rest[words - 2], &payload, sizeof(payload));
	packet.ip.check = ip_checksum(&packet.ip);
	packet.rest[words] = icrc(packet, size - 4) ^ (flaw == BAD_ICRC);
	packet.rest[words - 1] ^= flaw == BAD_PAYLOAD;

	memcpy(ethernet.ether_dhost, responder->identity.mac, ETH_ALEN);
	memcpy(ethernet.ether_shost, requester->identity.mac, ETH_ALEN);
	memcpy(frame.data, &ethernet, sizeof(ethernet));
	memcpy(frame.data + sizeof(ethernet), &packet, size);
	if (flaw == CUT_IN_HEADER)
		frame.length = sizeof(ethernet) + offsetof(struct packet, qpn);
	if (flaw == CUT_AT_END)
		frame.length--;
	CALL(requester, OP_INJECT, .frame = frame);
}

static void one_frame(struct variant v)
{
	const struct vector *vector = &vectors[v.kind];
	uint32_t header = vector->type == IBV_QPT_UD ? GRH_SIZE : 0;
	uint64_t before = 0;

	create_pair((struct setup){ .type = vector->type });
	connect_end(responder, default_path());
	post_recv(responder, 1, contiguous(PAYLOAD_AT - header, header + 8));
	post_recv(responder, 2, contiguous(0, 100));
	if (vector->counter) {
		before = counter(responder, vector->counter);
		inject(vector->type, vector->flaw, 0xbad);
	}
	inject(vector->type, vector->counter ? SOUND : vector->flaw, 0x600d);

	expect_received(1, &(struct work){ .opcode = IBV_WR_SEND }, header + 8);
	accept_bytes(responder, (struct span){ PAYLOAD_AT - header, header });
	expect_word(responder, PAYLOAD_AT, 0x600d);
	if (vector->counter)
		check_equal(vector->counter, counter(responder, vector->counter), before + 1);
	else
		expect_no_async_event(responder, IBV_EVENT_PATH_MIG);
	expect_state(responder, IBV_QPS_RTS);
}

void injection_cases(struct end *near, struct end *far)
{
	pair_up(far, near);
	for (size_t i = 0; i < ARRAY_SIZE(vectors); i++)
		run_case(one_frame, (struct variant){ .kind = i }, "frame/%s", vectors[i].name);
}
