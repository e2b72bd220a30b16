// SPDX-License-Identifier: GPL-2.0
/*
 * Answers datagrams from clients that it has never heard of. Each completion says who sent the
 * message and over which network, so nothing here parses a header.
 *
 * It prints its QP's number, which ud_client needs, and then a line for each answer.
 */
#include <arpa/inet.h>
#include <infiniband/pvrdmadv.h>
#include <stdio.h>

#include "endpoint.h"

struct stranger {
	union ibv_gid gid;
	enum pvrdmadv_network_type network;
	uint32_t qp_number;
	int length;
};

static struct endpoint self;

/* Returns whether a whole message has come. */
static bool take_message(struct ibv_cq_ex *cq, struct stranger *from)
{
	struct pvrdmadv_cq *direct = pvrdmadv_cq_from_ibv_cq_ex(cq);
	bool is_whole;

	CHECK(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}));
	is_whole = cq->status == IBV_WC_SUCCESS;
	if (is_whole) {
		CHECK(pvrdmadv_wc_read_sgid(direct, &from->gid));
		CHECK(pvrdmadv_wc_read_network_type(direct, &from->network));
		from->qp_number = ibv_wc_read_src_qp(cq);
		from->length = ibv_wc_read_byte_len(cq) - sizeof(self.inbox.header);
	}
	ibv_end_poll(cq);
	return is_whole;
}

static void describe(const struct stranger *from, struct ibv_ah *ah, char *text)
{
	static const char * const networks[] = {
		[PVRDMADV_NETWORK_ROCE_V1] = "RoCEv1",
		[PVRDMADV_NETWORK_IPV4] = "IPv4",
		[PVRDMADV_NETWORK_IPV6] = "IPv6",
	};
	char address[INET6_ADDRSTRLEN];
	struct pvrdmadv_ah_attr attr;

	CHECK(pvrdmadv_query_ah(ah, &attr, sizeof(attr)));
	snprintf(text, TEXT_SIZE, "%s, over %s, %s, said: %.*s",
		 inet_ntop(AF_INET6, &from->gid, address, sizeof(address)), networks[from->network],
		 attr.flags & PVRDMADV_AH_LOOPBACK ? "on this port" : "across the link",
		 from->length, self.inbox.text);
}

static void wait_for_message(struct ibv_cq *cq)
{
	void *unused;

	CHECK(ibv_get_cq_event(cq->channel, &cq, &unused) ? errno : 0);
	ibv_ack_cq_events(cq, 1);
}

/* A datagram that finds no receive request is dropped, so this comes before each answer. */
static void expect_message(struct ibv_cq *cq)
{
	CHECK(ibv_req_notify_cq(cq, 0));
	post_receive(&self);
}

int main(void)
{
	struct pvrdmadv_cq_init_attr direct = { .wc_flags = PVRDMADV_WC_EX_WITH_SGID };
	struct ibv_cq_init_attr_ex attr = {
		.cqe = 1,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_SRC_QP,
	};
	struct ibv_cq_ex *extended;
	struct ibv_cq *cq;

	setlinebuf(stdout);
	open_device(&self);
	attr.channel = NEED(ibv_create_comp_channel(self.context));
	extended = NEED(pvrdmadv_create_cq(self.context, &attr, &direct, sizeof(direct)));
	cq = ibv_cq_ex_to_cq(extended);
	start_qp(&self, cq);
	expect_message(cq);
	printf("%u\n", self.qp->qp_num);

	for (;;) {
		char answer[TEXT_SIZE];
		struct stranger from;
		struct ibv_ah *ah;

		wait_for_message(cq);
		ah = take_message(extended, &from) ? try_create_ah(&self, &from.gid) : NULL;
		if (ah)
			describe(&from, ah, answer);
		expect_message(cq);
		if (!ah)
			continue;
		puts(answer);
		send_text(&self, ah, from.qp_number, answer);
		CHECK(ibv_destroy_ah(ah));
	}
}
