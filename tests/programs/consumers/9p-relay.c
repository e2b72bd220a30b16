// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: 9p-relay ADDRESS PORT SERVER [ARGUMENT...]
 *
 * Gives an RDMA transport to a 9P server that talks on its descriptor 0. Over RDMA, each message
 * is one send. Prints "ready", serves one connection, and ends with it.
 */
#include <endian.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <sys/socket.h>

#include "base.h"

/* The most that the kernel's client asks for. */
#define MESSAGE_SIZE	MIB
/* Fewer than it may have under way, so that it also meets a receiver that is not ready. */
#define RECEIVES	4
#define RETRY_FOR_EVER	7

static struct rdma_cm_id *id;
static struct ibv_mr *mr;
static char (*buffers)[MESSAGE_SIZE];
static int server;

static void start_server(char **command)
{
	int ends[2];

	MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
	if (!spawn()) {
		dup2(ends[1], STDIN_FILENO);
		execvp(command[0], command);
		err(EXIT_FAILURE, "%s", command[0]);
	}
	close(ends[1]);
	server = ends[0];
}

static void post_receive(char *buffer)
{
	MUST(rdma_post_recv(id, buffer, buffer, MESSAGE_SIZE, mr));
}

static void *relay_requests(void *unused)
{
	struct ibv_wc wc;

	while (rdma_get_recv_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS) {
		char *request = (char *)wc.wr_id;

		check(wc.byte_len == le32toh(*(uint32_t *)request),
		      "a request of %u bytes gives another size", wc.byte_len);
		check(write(server, request, wc.byte_len) == wc.byte_len, "to the server: %m");
		post_receive(request);
	}
	check(wc.status == IBV_WC_WR_FLUSH_ERR, "receiving: %s", ibv_wc_status_str(wc.status));
	return unused;
}

static void *relay_replies(void *unused)
{
	char *reply = buffers[RECEIVES];
	struct ibv_wc wc;
	uint32_t size;

	do {
		check(recv(server, &size, sizeof(size), MSG_PEEK | MSG_WAITALL) == sizeof(size),
		      "the server has gone");
		size = le32toh(size);
		check(size <= MESSAGE_SIZE && recv(server, reply, size, MSG_WAITALL) == size,
		      "cannot take a reply of %u bytes", size);
		MUST(rdma_post_send(id, NULL, reply, size, mr, IBV_SEND_SIGNALED));
		check(rdma_get_send_comp(id, &wc) == 1, "waiting for a send: %m");
	} while (wc.status == IBV_WC_SUCCESS);
	/* A client may leave without acknowledging its last reply. */
	warnx("sending: %s", ibv_wc_status_str(wc.status));
	return unused;
}

int main(int argc, char **argv)
{
	struct rdma_addrinfo hints = { .ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr attributes = {
		.qp_type = IBV_QPT_RC,
		.cap = {
			.max_send_wr = 1,
			.max_recv_wr = RECEIVES,
			.max_send_sge = 1,
			.max_recv_sge = 1,
		},
	};
	struct rdma_conn_param parameters = { .rnr_retry_count = RETRY_FOR_EVER };
	size_t size = (RECEIVES + 1) * MESSAGE_SIZE;
	struct rdma_addrinfo *address;
	struct rdma_cm_event *event;
	struct rdma_cm_id *listener;
	pthread_t thread;

	check(argc > 3, "usage: 9p-relay ADDRESS PORT SERVER [ARGUMENT...]");
	start_server(argv + 3);
	MUST(rdma_getaddrinfo(argv[1], argv[2], &hints, &address));
	MUST(rdma_create_ep(&listener, address, NULL, &attributes));
	MUST(rdma_listen(listener, 1));
	puts("ready");
	fflush(stdout);

	MUST(rdma_get_request(listener, &id));
	buffers = map_pages(size);
	mr = CREATE(rdma_reg_msgs(id, buffers, size));
	for (int i = 0; i < RECEIVES; i++)
		post_receive(buffers[i]);
	MUST(rdma_accept(id, &parameters));
	MUST(pthread_create(&thread, NULL, relay_requests, NULL));
	MUST(pthread_create(&thread, NULL, relay_replies, NULL));

	MUST(rdma_get_cm_event(id->channel, &event));
	check(event->event == RDMA_CM_EVENT_DISCONNECTED, "%s", rdma_event_str(event->event));
	MUST(rdma_disconnect(id));
	return 0;
}
