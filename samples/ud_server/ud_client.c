// SPDX-License-Identifier: GPL-2.0
/* Sends one datagram to ud_server, and prints the answer. It works on any RoCE device. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "endpoint.h"

static struct endpoint self;

static union ibv_gid gid_of(const char *address)
{
	union ibv_gid gid = { .raw = { [10] = 0xff, 0xff } };

	if (!inet_pton(AF_INET, address, &gid.raw[12]) && !inet_pton(AF_INET6, address, &gid))
		errx(2, "%s is no IP address", address);
	return gid;
}

int main(int argc, char **argv)
{
	union ibv_gid server;
	struct ibv_cq *cq;
	struct ibv_wc wc;
	int count;

	if (argc != 4)
		errx(2, "usage: ud_client ADDRESS QP_NUMBER TEXT");
	server = gid_of(argv[1]);
	open_device(&self);
	cq = NEED(ibv_create_cq(self.context, 1, NULL, NULL, 0));
	start_qp(&self, cq);
	post_receive(&self);
	send_text(&self, NEED(try_create_ah(&self, &server)), atoi(argv[2]), argv[3]);
	while (!(count = ibv_poll_cq(cq, 1, &wc)))
		usleep(1000);
	if (count < 0 || wc.status)
		errx(1, "receiving failed");
	printf("%.*s\n", (int)(wc.byte_len - sizeof(self.inbox.header)), self.inbox.text);
	return 0;
}
