// SPDX-License-Identifier: GPL-2.0
/* Requests that succeed, and the regions that they go through. */
#include <sys/mman.h>
#include <sys/socket.h>

#include "cases.h"

static struct end a, b;

static void two_processes(int unused)
{
	pid_t child;
	int fds[2];

	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
	child = spawn();
	close(fds[!child]);
	exchange(fds[!!child]);
	if (child)
		expect_success_of(child);
}

static void segments(int type)
{
	uint32_t headroom = type == IBV_QPT_UD ? GRH_SIZE : 0;
	uint8_t expected[3 * PAGE] = {};
	struct ibv_sge buffers[3];
	struct request request;

	open_pair(&a, &b, type);
	fill(a.memory, 2 * PAGE, 1);
	buffers[0] = segment(&b, 2 * PAGE, headroom + 10);
	buffers[1] = segment(&b, PAGE - 7, 100);
	buffers[2] = segment(&b, 0, 1000);
	submit_recv(b.qp, 0, buffers, 3);
	request = request_for(&a, IBV_WR_SEND, PAGE - 1, 0, 60);
	request.list[request.count++] = segment(&a, 5, 300);
	post(&a, request);
	expect(&a, EFA_OK);
	check(expect(&b, EFA_OK).length == headroom + 360, "the length is wrong");

	memcpy(expected + 2 * PAGE + headroom, a.memory + PAGE - 1, 10);
	memcpy(expected + PAGE - 7, a.memory + PAGE + 9, 50);
	memcpy(expected + PAGE + 43, a.memory + 5, 50);
	memcpy(expected, a.memory + 55, 250);
	check(!memcmp(b.memory, expected, sizeof(expected)), "the bytes differ");
}

static void inline_data(int type)
{
	static const char text[32] = "inline data needs no local key.!";
	uint32_t headroom = type == IBV_QPT_UD ? GRH_SIZE : 0;
	struct ibv_sge buffer;
	struct request request;
	struct completion got;

	open_pair(&a, &b, type);
	buffer = segment(&b, 0, PAGE);
	submit_recv(b.qp, 0, &buffer, 1);
	request = request_for(&a, IBV_WR_SEND_WITH_IMM, 0, 0, sizeof(text));
	request.list[0].addr = (uintptr_t)text;
	request.is_inline = true;
	request.immediate = 0x01020304;
	post(&a, request);
	expect(&a, EFA_OK);
	got = expect(&b, EFA_OK);
	check(got.length == headroom + sizeof(text) && got.immediate == request.immediate &&
	      !memcmp(b.memory + headroom, text, sizeof(text)), "the message differs");
}

/* Registers @length bytes under another address, and reads from all over them. */
static void read_through(uint8_t *memory, size_t length, uint64_t iova)
{
	struct ibv_mr *mr = CREATE(ibv_reg_mr_iova2(b.pd, memory, length, iova,
						    IBV_ACCESS_REMOTE_READ));
	uint32_t size = length < PAGE + PAGE / 2 ? length : PAGE + PAGE / 2;

	for (int part = 0; part <= 16; part++) {
		size_t offset = (length - size) * part / 16;
		struct request request = request_for(&a, IBV_WR_RDMA_READ, 0, 0, size);

		request.rkey = mr->rkey;
		request.remote = iova + offset;
		post(&a, request);
		expect(&a, EFA_OK);
		check(!memcmp(a.memory, memory + offset, size),
		      "a region of %zu bytes differs at %zu", length, offset);
	}
	MUST(ibv_dereg_mr(mr));
}

/* A page list is in the command up to 4 pages, and has pages of its own beyond 512. */
static void page_lists(int unused)
{
	static const size_t pages[] = { 1, 4, 5, 512, 513 };

	open_pair(&a, &b, QPT_SRD);
	fill(b.memory, MEMORY_SIZE, 2);
	for (size_t i = 0; i < ARRAY_SIZE(pages); i++)
		read_through(b.memory + 100, pages[i] * PAGE - 101, 7 * PAGE + 100);
}

static void huge_pages(int unused)
{
	size_t size = 4 * MIB, offset = MIB + PAGE + 8;
	uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);

	check(memory != MAP_FAILED, "there are not two huge pages: %m");
	open_pair(&a, &b, QPT_SRD);
	fill(memory, size, 3);
	read_through(memory + offset, size - offset - 1, GIB + offset);
	read_through(memory + offset, size - offset - 1, 8);
}

/* Over 2 GiB of addresses for the same few pages, for which both drivers chain their lists. */
static void chained_page_list(int unused)
{
	size_t period = 8 * MIB + PAGE, size = 257 * period;
	uint8_t *memory = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int fd = memfd_create("pages", 0);

	check(memory != MAP_FAILED && !ftruncate(fd, period), "cannot make the pages: %m");
	for (size_t offset = 0; offset < size; offset += period)
		check(mmap(memory + offset, period, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
			   fd, 0) != MAP_FAILED, "mmap: %m");
	fill(memory, period, 4);
	open_pair(&a, &b, QPT_SRD);
	read_through(memory, size, 0);
}

static void copy_half(uint8_t *memory, size_t size, uint8_t seed)
{
	size_t half = size / 2;
	struct request write;

	for (size_t offset = 0; offset < half; offset += PAGE)
		memory[offset] = seed + offset / PAGE % 251;
	memory[half - 1] = seed;
	a.mr = CREATE(ibv_reg_mr(a.pd, memory, size, ALL_ACCESS));
	a.card.address = a.peer.address = (uintptr_t)memory;
	a.peer.rkey = a.mr->rkey;
	write = request_for(&a, IBV_WR_RDMA_WRITE, 0, size - half, half);
	post(&a, write);
	expect(&a, EFA_OK);
	for (size_t offset = 0; offset < half; offset += PAGE)
		check(memory[size - half + offset] == memory[offset], "byte %zu differs", offset);
	check(memory[size - 1] == seed, "the last byte differs");
	MUST(ibv_dereg_mr(a.mr));
}

void large_region(size_t size)
{
	uint8_t *memory;

	open_end(&a, QPT_SRD);
	meet(&a, a.card);
	size = size ?: a.device->limits.max_mr_size;
	memory = CREATE(malloc(size + PAGE));
	copy_half(memory, size, 1);
	/* From the last byte of a page. */
	copy_half((uint8_t *)((uintptr_t)memory | (PAGE - 1)), size, 2);
}

static void query_mr(int unused)
{
	struct efadv_mr_attr attributes;

	open_end(&a, IBV_QPT_UD);
	MUST(efadv_query_mr(a.mr, &attributes, sizeof(attributes)));
	fprintf(stderr, "# interconnects: valid %#x, receive %u, read %u, written %u\n",
		attributes.ic_id_validity, attributes.recv_ic_id, attributes.rdma_read_ic_id,
		attributes.rdma_recv_ic_id);
	check(attributes.ic_id_validity, "the device names no interconnect");
	a.mr->handle += 100;
	check(efadv_query_mr(a.mr, &attributes, sizeof(attributes)), "a bad handle was taken");
}

void data_cases(void)
{
	run_case("data/exchange", two_processes, 0);
	run_case("data/srd-segments", segments, QPT_SRD);
	run_case("data/ud-segments", segments, IBV_QPT_UD);
	run_case("data/srd-inline", inline_data, QPT_SRD);
	run_case("data/ud-inline", inline_data, IBV_QPT_UD);
	run_case("mr/page-lists", page_lists, 0);
	run_case("mr/huge-pages", huge_pages, 0);
	run_case("mr/chained-page-list", chained_page_list, 0);
	run_case("mr/query", query_mr, 0);
}
