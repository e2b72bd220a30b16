// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: rds-test TRIAL active|passive LOCAL_ADDRESS REMOTE_ADDRESS PORT
 *
 * One end of a trial of RDS over RDMA. The passive end starts first, and prints "ready".
 * The active end connects, and carries out the RDMA operations on the other's memory.
 */
#include <arpa/inet.h>
#include <linux/rds.h>
#include <sys/socket.h>

#include "base.h"

#define ARENA_SIZE	(2 * MIB)
#define GUARD		0xa5
#define STREAM_MESSAGES	96

/* RDS cuts messages into fragments of a page, and takes none of over a mebibyte. */
static const size_t message_sizes[] = { 0, 1, 4095, 4096, 4097, 70001, MIB };

/* RDS has one pool of regions for up to two pages, and one for up to 256. */
static const struct region {
	size_t offset, size;
} regions[] = {
	{ 0, 1 }, { PAGE - 1, 2 }, { 0, 2 * PAGE }, { 77, 70001 }, { 1, MIB - 1 },
};

/* What came with a message, or in place of one. */
struct received {
	size_t size;
	rds_rdma_cookie_t cookie;
	bool is_status;
	int status;
};

static struct sockaddr_in remote;
static char *noise, *arena, *image, *inbox;
static bool active;
static int sock;

static void send_with(const void *data, size_t size, int type, const void *extra, size_t extra_size)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(struct rds_rdma_args))];
	} control = { .header = { CMSG_LEN(extra_size), SOL_RDS, type } };
	struct iovec vector = { (void *)data, size };
	struct msghdr message = {
		.msg_name = &remote,
		.msg_namelen = sizeof(remote),
		.msg_iov = &vector,
		.msg_iovlen = 1,
	};

	if (extra) {
		memcpy(CMSG_DATA(&control.header), extra, extra_size);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(extra_size);
	}
	check(sendmsg(sock, &message, 0) == (ssize_t)size, "sending %zu bytes: %m", size);
}

static struct received receive(void)
{
	struct cmsghdr control[8];
	struct iovec vector = { inbox, ARENA_SIZE };
	struct msghdr message = {
		.msg_iov = &vector,
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control),
	};
	ssize_t size = recvmsg(sock, &message, 0);
	struct cmsghdr *extra = CMSG_FIRSTHDR(&message);
	struct received got = { .size = size };

	check(size >= 0, "receiving: %m");
	if (extra && extra->cmsg_type == RDS_CMSG_RDMA_DEST)
		memcpy(&got.cookie, CMSG_DATA(extra), sizeof(got.cookie));
	if (extra && extra->cmsg_type == RDS_CMSG_RDMA_STATUS) {
		got.is_status = true;
		got.status = ((struct rds_rdma_notify *)CMSG_DATA(extra))->status;
	}
	return got;
}

/* Both ends have the same noise, so a place in it stands for a message's content. */
static void send_noise(size_t from, size_t size)
{
	send_with(noise + from, size, 0, NULL, 0);
}

static void expect_noise(size_t from, size_t size)
{
	struct received got = receive();

	check(!got.is_status && got.size == size, "got %zu bytes, not %zu", got.size, size);
	check(!memcmp(inbox, noise + from, size), "message %zu, of %zu bytes, differs", from, size);
}

/* Afterwards each end has had all that the other sent before. */
static void meet(void)
{
	if (active)
		send_noise(0, 8);
	expect_noise(0, 8);
	if (!active)
		send_noise(0, 8);
}

static void messages(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(message_sizes); i++) {
		if (active)
			send_noise(2 * i, message_sizes[i]);
		expect_noise(2 * i + active, message_sizes[i]);
		if (!active)
			send_noise(2 * i + 1, message_sizes[i]);
	}
}

/* Surrounds noise with guards. */
static void paint(char *memory, const struct region *region, size_t from)
{
	memset(memory, GUARD, region->offset + region->size + PAGE);
	memcpy(memory + region->offset, noise + from, region->size);
}

static void expect_painted(const struct region *region, size_t from)
{
	paint(image, region, from);
	check(!memcmp(arena, image, region->offset + region->size + PAGE),
	      "a region of %zu bytes, or its guards, differ", region->size);
}

/* Only a message can register: the socket option has no queue pair to post on. */
static rds_rdma_cookie_t offer(const struct region *region)
{
	rds_rdma_cookie_t cookie = 0;
	struct rds_get_mr_args args = {
		.vec = { (uintptr_t)arena + region->offset, region->size },
		.cookie_addr = (uintptr_t)&cookie,
		.flags = RDS_RDMA_READWRITE,
	};

	send_with(NULL, 0, RDS_CMSG_RDMA_MAP, &args, sizeof(args));
	return cookie;
}

static rds_rdma_cookie_t take_offer(void)
{
	struct received got = receive();

	check(got.cookie, "a message came without a key");
	return got.cookie;
}

static void withdraw(rds_rdma_cookie_t cookie)
{
	struct rds_free_mr_args args = { cookie, RDS_RDMA_INVALIDATE };

	MUST(setsockopt(sock, SOL_RDS, RDS_FREE_MR, &args, sizeof(args)));
}

/* Starts a read or a write of @local. An empty message follows it to the other end. */
static void start_rdma(rds_rdma_cookie_t cookie, const struct region *local, bool writing)
{
	uintptr_t start = (uintptr_t)arena + local->offset;
	size_t first = (local->size + 2) / 3;
	struct rds_iovec pieces[] = { { start, first }, { start + first, local->size - first } };
	struct rds_rdma_args args = {
		.cookie = cookie,
		.remote_vec = { 0, local->size },
		.local_vec_addr = (uintptr_t)pieces,
		.nr_local = pieces[1].bytes ? 2 : 1,
		.flags = RDS_RDMA_NOTIFY_ME | (writing ? RDS_RDMA_READWRITE : RDS_RDMA_FENCE),
	};

	send_with(NULL, 0, RDS_CMSG_RDMA_ARGS, &args, sizeof(args));
}

static int rdma_status(void)
{
	struct received got = receive();

	check(got.is_status, "a message came in place of a status");
	return got.status;
}

static void rdma(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
		const struct region local = { 1234, regions[i].size };
		size_t to_read = 3 * i + 1, to_write = 3 * i + 2;
		rds_rdma_cookie_t cookie;

		meet();
		if (active) {
			cookie = take_offer();
			paint(arena, &local, 0);
			start_rdma(cookie, &local, false);
			check(!rdma_status(), "reading %zu bytes failed", local.size);
			expect_painted(&local, to_read);
			paint(arena, &local, to_write);
			start_rdma(cookie, &local, true);
			check(!rdma_status(), "writing %zu bytes failed", local.size);
		} else {
			paint(arena, &regions[i], to_read);
			cookie = offer(&regions[i]);
			expect_noise(0, 0);
			expect_noise(0, 0);
			expect_painted(&regions[i], to_write);
			withdraw(cookie);
		}
	}
}

static uint64_t connection_resets(void)
{
	struct rds_info_counter counters[256];
	socklen_t size = sizeof(counters);

	check(getsockopt(sock, SOL_RDS, RDS_INFO_COUNTERS, counters, &size) > 0, "counters: %m");
	for (size_t i = 0; i < size / sizeof(*counters); i++)
		if (!strcmp((char *)counters[i].name, "conn_reset"))
			return counters[i].value;
	errx(EXIT_FAILURE, "RDS does not count resets");
}

/*
 * A write to a region that was invalidated breaks the connection amid a stream of messages.
 * RDS then makes another, and must deliver each of them once and in order.
 */
static void reconnect(void)
{
	const struct region region = { 0, PAGE };
	rds_rdma_cookie_t cookie;
	uint64_t resets;

	meet();
	resets = connection_resets();
	paint(arena, &region, active);
	cookie = active ? take_offer() : offer(&region);
	/* The offer keeps its region valid until it has completed and been acknowledged. */
	meet();
	meet();
	if (!active)
		withdraw(cookie);
	meet();

	for (size_t i = 0; i < STREAM_MESSAGES; i++) {
		if (active && i == STREAM_MESSAGES / 2)
			start_rdma(cookie, &region, true);
		(active ? send_noise : expect_noise)(i, 9001 + i);
	}
	if (active)
		check(rdma_status(), "an invalidated key still works");
	meet();
	expect_painted(&region, active);
	check(connection_resets() > resets, "the connection never broke");
}

static struct sockaddr_in parse(const char *host, const char *port)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(atoi(port)) };

	check(inet_aton(host, &address.sin_addr), "%s is no address", host);
	return address;
}

static void set_option(int level, int name, int value)
{
	MUST(setsockopt(sock, level, name, &value, sizeof(value)));
}

/* Closing the socket would cancel a message that has not left. */
static void await_empty_queue(void)
{
	int64_t began = now_us();
	socklen_t size = 0;

	/* Only an empty list fits into no room. */
	while (getsockopt(sock, SOL_RDS, RDS_INFO_SEND_MESSAGES, inbox, &size) < 0) {
		check(errno == ENOSPC, "listing messages: %m");
		keep_waiting(began, "the last message to leave");
		size = 0;
	}
}

int main(int argc, char **argv)
{
	struct sockaddr_in local;

	check(argc == 6, "usage: rds-test TRIAL active|passive LOCAL_ADDRESS REMOTE_ADDRESS PORT");
	active = !strcmp(argv[2], "active");
	local = parse(argv[3], argv[5]);
	remote = parse(argv[4], argv[5]);
	noise = map_pages(ARENA_SIZE);
	arena = map_pages(ARENA_SIZE);
	image = map_pages(ARENA_SIZE);
	inbox = map_pages(ARENA_SIZE);
	fill(noise, ARENA_SIZE, 1);

	sock = socket(AF_RDS, SOCK_SEQPACKET, 0);
	check(sock >= 0, "socket: %m");
	set_option(SOL_RDS, SO_RDS_TRANSPORT, RDS_TRANS_IB);
	set_option(SOL_SOCKET, SO_SNDBUFFORCE, 4 * MIB);
	set_option(SOL_SOCKET, SO_RCVBUFFORCE, 4 * MIB);
	MUST(bind(sock, (struct sockaddr *)&local, sizeof(local)));
	if (!active) {
		puts("ready");
		fflush(stdout);
	}

	/* The passive end gets its first message before it can register, but not its second. */
	meet();
	if (!strcmp(argv[1], "messages"))
		messages();
	else if (!strcmp(argv[1], "rdma"))
		rdma();
	else if (!strcmp(argv[1], "reconnect"))
		reconnect();
	else
		errx(EXIT_FAILURE, "there is no trial %s", argv[1]);
	meet();
	await_empty_queue();
	return 0;
}
