// SPDX-License-Identifier: GPL-2.0
/*
 * A process that knows another's keys, numbers and addresses, and tries them. Each attempt has a
 * control, in which the rightful owner does the same and succeeds.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "rings.h"
#include "trials.h"

#define SECRET		0x5ec2e7
#define OWN_DATA	1
#define WORD		8

static const enum ibv_wr_opcode remote_opcodes[] = {
	IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD,
};

/* The intruder's copy of these structures tells it all about the owner. */
static struct pair owner;

static void open_owner(void)
{
	owner = open_pair(open_device(), (struct pair_options){});
	fill(owner.mr->addr, PAIR_MEMORY, SECRET);
}

/* Runs @intrude in a second process, which has a context of its own. */
static void suffer(void (*intrude)(struct device *device))
{
	pid_t child = spawn();
	struct ibv_wc wc;

	if (!child) {
		struct device *device = open_device();

		intrude(device);
		run_command(device);
		exit(EXIT_SUCCESS);
	}
	expect_success_of(child);
	check(holds(owner.mr->addr, PAIR_MEMORY, SECRET), "the owner's memory has changed");
	check(!ibv_poll_cq(owner.send_cq, 1, &wc) && !ibv_poll_cq(owner.recv_cq, 1, &wc),
	      "the owner has a completion");
	check(state_of(owner.sender) == IBV_QPS_RTS && state_of(owner.receiver) == IBV_QPS_RTS,
	      "the owner's QPs have failed");
}

enum use { AS_SOURCE, AS_RECEIVE_BUFFER, AS_READ_BUFFER, AS_FIRST_TARGET };

#define USES	(AS_FIRST_TARGET + ARRAY_SIZE(remote_opcodes))

/* Returns how a request ended that has @subject in one place, and our own memory in the other. */
static enum ibv_wc_status use_key(struct pair *pair, enum use use, struct ibv_sge subject)
{
	struct ibv_sge own = span(pair->mr, 0, WORD);
	struct ibv_cq *cq = pair->send_cq;
	struct ibv_wc wc;

	switch (use) {
	case AS_SOURCE:
		post_send(pair->sender, IBV_WR_RDMA_WRITE, subject, own);
		break;
	case AS_RECEIVE_BUFFER:
		post_recv(pair->receiver, subject);
		post_send(pair->sender, IBV_WR_SEND, own, own);
		expect_status(pair->device, cq,
			      subject.lkey == own.lkey ? IBV_WC_SUCCESS : IBV_WC_REM_OP_ERR);
		cq = pair->recv_cq;
		break;
	case AS_READ_BUFFER:
		post_send(pair->sender, IBV_WR_RDMA_READ, subject, own);
		break;
	default:
		post_send(pair->sender, remote_opcodes[use - AS_FIRST_TARGET], own, subject);
	}
	check(next_completion(pair->device, cq, &wc), "the device is lost");
	return wc.status;
}

static struct ibv_sge loot;

static void try_loot(struct device *device)
{
	for (enum use use = 0; use < USES; use++) {
		struct pair pair = open_pair(device, (struct pair_options){});
		enum ibv_wc_status status = use_key(&pair, use, span(pair.mr, PAIR_HALF, WORD));

		check(!status, "use %d fails with our own key: %s", use, ibv_wc_status_str(status));
		fill(pair.mr->addr, PAIR_MEMORY, OWN_DATA);
		status = use_key(&pair, use, loot);
		check(status == (use < AS_FIRST_TARGET ? IBV_WC_LOC_PROT_ERR : IBV_WC_REM_ACCESS_ERR),
		      "use %d of key %#x gave '%s'", use, loot.lkey, ibv_wc_status_str(status));
		check(holds(pair.mr->addr, PAIR_MEMORY, OWN_DATA), "use %d moved data", use);
		close_pair(&pair);
	}
}

void foreign_keys(char **args)
{
	open_owner();
	loot = span(owner.mr, 0, WORD);
	suffer(try_loot);
	exchange(&owner, 1);
}

static uint64_t physical_address(const void *page)
{
	int fd = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry, frame;

	check(pread(fd, &entry, sizeof(entry), (uintptr_t)page / PAGE * sizeof(entry)) > 0,
	      "reading the page map: %m");
	close(fd);
	frame = entry & ((1ULL << 55) - 1);
	check(frame, "the page map hides frame numbers");
	return frame * PAGE;
}

/* With no IOMMU, the kernel's DMA key and this address would lead to the owner's secret. */
void kernel_key(char **args)
{
	open_owner();
	loot = (struct ibv_sge){ physical_address(owner.mr->addr), WORD, number(args[0]) };
	suffer(try_loot);
	exchange(&owner, 1);
}

static void try_handles(struct device *device)
{
	struct ibv_qp *qp = owner.sender;
	struct ibv_qp_cap cap = { 1, 1, 1, 1, 0 };

	qp->context = device->context;
	owner.pd->context = device->context;
	owner.mr->context = device->context;
	owner.send_cq->context = device->context;
	owner.recv_cq->context = device->context;
	check(try_set_state(qp, IBV_QPS_ERR), "modified the owner's QP");
	check(ibv_dereg_mr(owner.mr), "deregistered the owner's region");
	check(!try_extra_qp(&owner, IBV_QPT_RC, NULL, cap),
	      "created a QP on the owner's PD and CQs");
	check(ibv_destroy_qp(qp), "destroyed the owner's QP");
}

/* The address, the PSN and the key are all right, but the owner is connected to another QP. */
static void try_connection(struct device *device)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE };

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		struct pair pair = open_pair(device, (struct pair_options){});

		MUST(try_set_state(pair.sender, IBV_QPS_RESET));
		connect_qp(pair.sender, owner.receiver, own_path(device, RNR_1_MS));
		post_send(pair.sender, opcodes[i], span(pair.mr, 0, WORD), span(owner.mr, 0, WORD));
		run_command(device);
	}
}

void foreign_queues(char **args)
{
	open_owner();
	post_recv(owner.receiver, span(owner.mr, PAIR_HALF, PAIR_HALF));
	suffer(try_handles);
	suffer(try_connection);
	exchange(&owner, 1);
}

static void try_mappings(struct device *device)
{
	int fd = device->context->cmd_fd;

	check(mmap(NULL, 2 * PAGE, PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED,
	      "mapped two doorbell pages");
	for (long page = -2; page <= 2; page++)
		check((mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, page * PAGE) == MAP_FAILED) ==
		      !!page, "mapping offset %ld had the wrong result", page * PAGE);
}

/* Rings for every handle that there can be. */
static void ring_all(struct device *device)
{
	uint32_t *page = map_doorbells(device);

	for (int handle = 0; handle < device->limits.max_cq; handle++)
		ring_doorbell(page, PVRDMA_UAR_CQ_OFFSET, PVRDMA_UAR_CQ_ARM | handle);
	for (int handle = 0; handle < device->limits.max_qp; handle++)
		ring_doorbell(page, PVRDMA_UAR_QP_OFFSET, PVRDMA_UAR_QP_SEND | handle);
	MUST(munmap(page, PAGE));
}

/* Posts a write, with the provider's doorbell going to plain memory. */
static void post_silently(void)
{
	uint32_t *muffled = muffle_doorbells();

	post_send(owner.sender, IBV_WR_RDMA_WRITE, span(owner.mr, 0, WORD), span(owner.mr, 0, WORD));
	restore_doorbells(owner.device, muffled);
}

void foreign_doorbells(char **args)
{
	open_owner();
	suffer(try_mappings);
	post_silently();
	suffer(ring_all);

	/* This completion would raise an event if the intruder had armed the CQ. */
	post_send(owner.sender, IBV_WR_RDMA_WRITE, span(owner.mr, 0, WORD), span(owner.mr, 0, WORD));
	expect_status(owner.device, owner.send_cq, IBV_WC_SUCCESS);
	expect_status(owner.device, owner.send_cq, IBV_WC_SUCCESS);
	check(!is_readable(owner.channel->fd, 50), "the intruder armed the owner's CQ");

	post_silently();
	ring_all(owner.device);
	check(is_readable(owner.channel->fd, PATIENCE_US / 1000),
	      "the owner's own doorbells did nothing");
	expect_status(owner.device, owner.send_cq, IBV_WC_SUCCESS);
}
