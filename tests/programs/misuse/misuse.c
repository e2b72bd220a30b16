// SPDX-License-Identifier: GPL-2.0
/* Has one bug for each of the sanitizer's rules, and its corrected twin: misuse CASE bug|fixed */
#include "pair.h"

#define DEPTH	20
#define SIZE	64

static struct device *device;
static struct pair pair;
static bool bug;

static struct ibv_sge slot(int index)
{
	return span(pair.mr, index * 2 * SIZE, SIZE);
}

static struct ibv_sge remote_slot(int index)
{
	struct ibv_sge remote = slot(index);

	remote.lkey = pair.mr->rkey;
	return remote;
}

static void begin(struct pair_options options)
{
	options.depth = DEPTH;
	pair = open_pair(device, options);
}

/* Only with our provider is the device sure to have seen a post that has returned. */
static void let_device_see(void)
{
	if (device->provider != RUST_PROVIDER)
		run_command(device);
}

static void send_one(void)
{
	post_send(pair.sender, IBV_WR_SEND, slot(0), slot(0));
}

static void await(struct ibv_cq *cq, int count)
{
	while (count--)
		expect_status(device, cq, IBV_WC_SUCCESS);
}

/* A command makes the device write the completions that it has held back. */
static void deliver(int count)
{
	for (int i = 0; i < count; i++)
		send_one();
	await(pair.send_cq, count);
	run_command(device);
}

/* Lets a send through that has held its queue up for want of a receive, and @more after it. */
static void release(int more)
{
	post_recv(pair.receiver, slot(1));
	await(pair.send_cq, 1 + more);
	await(pair.recv_cq, 1);
}

static void buffer_changed(void)
{
	begin((struct pair_options){});
	send_one();
	let_device_see();
	if (bug)
		((char *)pair.mr->addr)[SIZE / 2]++;
	release(0);
	((char *)pair.mr->addr)[0]++;
}

static void overlapping_receives(void)
{
	begin((struct pair_options){});
	post_recv(pair.receiver, span(pair.mr, PAGE, SIZE));
	post_recv(pair.receiver, span(pair.mr, PAGE + SIZE - bug, SIZE));
	deliver(2);
	await(pair.recv_cq, 2);
}

static void overlapping_reads(void)
{
	begin((struct pair_options){});
	send_one();
	post_send(pair.sender, IBV_WR_RDMA_READ, slot(2), remote_slot(4));
	post_send(pair.sender, IBV_WR_RDMA_READ, slot(bug ? 2 : 3), remote_slot(5));
	let_device_see();
	release(2);
}

static void region_in_use(void)
{
	struct ibv_mr *mr;

	begin((struct pair_options){});
	mr = map_region(pair.pd, PAGE, FULL_ACCESS);
	post_recv(pair.receiver, span(mr, 0, SIZE));
	if (bug)
		unmap_region(mr);
	send_one();
	expect_status(device, pair.recv_cq, bug ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS);
	if (!bug)
		unmap_region(mr);
}

static void ah_in_use(void)
{
	begin((struct pair_options){ .type = IBV_QPT_UD });
	start_message(&pair, 1);
	if (!bug)
		await(pair.send_cq, 1);
	MUST(ibv_destroy_ah(pair.ah));
	pair.ah = NULL;
}

/* Waits for room in the ring, which the stock provider has only for the depth. */
static void write_from(struct ibv_sge local, int flags)
{
	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_RDMA_WRITE,
		.sg_list = &local,
		.num_sge = 1,
		.send_flags = flags,
		.wr.rdma = { slot(9).addr, pair.mr->rkey },
	};
	int64_t began = now_us();

	while (ibv_post_send(pair.sender, &wr, &bad))
		keep_waiting(began, "room for a write");
}

static void missing_fence(void)
{
	begin((struct pair_options){});
	send_one();
	post_send(pair.sender, IBV_WR_RDMA_READ, slot(2), remote_slot(4));
	write_from(slot(2), IBV_SEND_SIGNALED | (bug ? 0 : IBV_SEND_FENCE));
	let_device_see();
	memset((void *)slot(4).addr, 1, SIZE);
	release(2);
}

/* The stock provider gets a power of two. */
static int depth(void)
{
	return device->provider == RUST_PROVIDER ? DEPTH : 32;
}

static void unsignalled_sends(void)
{
	begin((struct pair_options){});
	for (int i = 0; i < depth() - !bug; i++)
		write_from(slot(0), 0);
	write_from(slot(0), IBV_SEND_SIGNALED);
	await(pair.send_cq, 1);
	for (int i = 0; i < depth(); i++)
		write_from(slot(0), 0);
}

/* The polls come before the device has seen the last post. */
static void unpolled_sends(void)
{
	begin((struct pair_options){});
	for (int i = 0; i < DEPTH + bug; i++) {
		if (i == DEPTH)
			run_command(device);
		write_from(slot(0), IBV_SEND_SIGNALED);
	}
	await(pair.send_cq, DEPTH + bug);
}

static void overflow_receives(bool srq)
{
	begin((struct pair_options){ .srq = srq });
	for (int i = 0; i < depth(); i++)
		post_recv(pair.receiver, slot(1 + i));
	deliver(1);
	await(pair.recv_cq, !bug);
	post_recv(pair.receiver, slot(1));
	deliver(1);
}

static void unpolled_receives(void)
{
	overflow_receives(false);
}

static void unpolled_shared_receives(void)
{
	overflow_receives(true);
}

static void small_cq(void)
{
	struct ibv_cq *cq = CREATE(ibv_create_cq(device->context, bug ? 5 : 6, NULL, NULL, 0));

	begin((struct pair_options){ .recv_cq = cq });
	for (int i = 1; i <= 6; i++)
		post_recv(pair.receiver, slot(i));
	deliver(6);
	await(cq, 6);
}

/* Opens a pair whose sender has @path, and whose receiver is in INIT. */
static void begin_with(struct ibv_qp_attr path)
{
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = PORT };

	begin((struct pair_options){});
	MUST(try_set_state(pair.sender, IBV_QPS_RESET));
	MUST(try_set_state(pair.receiver, IBV_QPS_RESET));
	MUST(ibv_modify_qp(pair.receiver, &init,
			   IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	connect_qp(pair.sender, pair.receiver, path);
}

static void connect_receiver(void)
{
	connect_qp(pair.receiver, pair.sender, own_path(device, RNR_1_MS));
}

static void send_along(struct ibv_qp_attr path, bool has_receive, enum ibv_wc_status status)
{
	begin_with(path);
	connect_receiver();
	if (has_receive)
		post_recv(pair.receiver, slot(1));
	send_one();
	expect_status(device, pair.send_cq, bug ? status : IBV_WC_SUCCESS);
}

static void other_mtu(void)
{
	struct ibv_qp_attr path = own_path(device, RNR_1_MS);

	path.path_mtu -= bug;
	send_along(path, true, IBV_WC_SUCCESS);
}

static void other_psn(void)
{
	struct ibv_qp_attr path = own_path(device, RNR_1_MS);

	path.sq_psn += bug;
	path.retry_cnt = 0;
	send_along(path, true, IBV_WC_RETRY_EXC_ERR);
}

static void more_reads(void)
{
	struct ibv_qp_attr path = own_path(device, RNR_1_MS);

	path.max_rd_atomic += bug;
	send_along(path, true, IBV_WC_SUCCESS);
}

static void no_receive(void)
{
	struct ibv_qp_attr path = own_path(device, RNR_1_MS);

	path.rnr_retry = 2;
	send_along(path, !bug, IBV_WC_RNR_RETRY_EXC_ERR);
}

static void early_send(void)
{
	begin_with(own_path(device, RNR_1_MS));
	if (!bug)
		connect_receiver();
	send_one();
	run_command(device);
	if (bug)
		connect_receiver();
	release(0);
}

static void arm(void)
{
	MUST(ibv_req_notify_cq(pair.recv_cq, 0));
}

static void begin_with_two_messages(void)
{
	begin((struct pair_options){});
	post_recv(pair.receiver, slot(1));
	post_recv(pair.receiver, slot(2));
	deliver(2);
	arm();
}

static void late_arming(void)
{
	begin_with_two_messages();
	if (bug)
		next_cq_event(pair.channel, -1);
	await(pair.recv_cq, 2);
}

/* The second completion has had its event, so this sleep would never end. */
static void half_drained(void)
{
	begin_with_two_messages();
	await(pair.recv_cq, 1);
	next_cq_event(pair.channel, -1);
	arm();
	if (bug)
		check(!next_cq_event(pair.channel, 5000), "an old completion raised an event");
	await(pair.recv_cq, 1);
}

static void lkey_as_rkey(void)
{
	begin((struct pair_options){});
	post_send(pair.sender, IBV_WR_RDMA_WRITE, slot(0), bug ? slot(1) : remote_slot(1));
	await(pair.send_cq, 1);
}

static void rkey_as_lkey(void)
{
	begin((struct pair_options){});
	post_send(pair.sender, IBV_WR_RDMA_WRITE, bug ? remote_slot(0) : slot(0), remote_slot(1));
	await(pair.send_cq, 1);
}

static void objects_left(void)
{
	begin((struct pair_options){});
	if (bug)
		exit(EXIT_SUCCESS);
}

#define CASE(body) { #body, body }

static const struct {
	const char *name;
	void (*body)(void);
} cases[] = {
	CASE(buffer_changed), CASE(overlapping_receives), CASE(overlapping_reads),
	CASE(region_in_use), CASE(ah_in_use), CASE(missing_fence), CASE(unsignalled_sends),
	CASE(unpolled_sends), CASE(unpolled_receives), CASE(unpolled_shared_receives),
	CASE(small_cq), CASE(other_mtu), CASE(other_psn), CASE(more_reads), CASE(no_receive),
	CASE(early_send), CASE(late_arming), CASE(half_drained), CASE(lkey_as_rkey),
	CASE(rkey_as_lkey), CASE(objects_left),
};

int main(int argc, char **argv)
{
	size_t index = 0;

	check(argc == 3, "usage: misuse CASE bug|fixed");
	while (strcmp(cases[index].name, argv[1]))
		check(++index < ARRAY_SIZE(cases), "there is no case %s", argv[1]);
	bug = !strcmp(argv[2], "bug");
	device = open_device();
	cases[index].body();
	close_pair(&pair);
	close_device(device);
}
