// SPDX-License-Identifier: GPL-2.0
/* The device, its address, and memory that it can reach. */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "rdma.h"

static enum provider provider_of(struct ibv_context *context)
{
	Dl_info library;

	check(dladdr(context->ops.post_send, &library), "no library has the verbs");
	if (strstr(library.dli_fname, "/libvmw_pvrdma"))
		return STOCK_PROVIDER;
	if (strstr(library.dli_fname, "/libpvrdma"))
		return RUST_PROVIDER;
	return strstr(library.dli_fname, "/librxe") ? RXE_PROVIDER : OTHER_PROVIDER;
}

struct device *open_device(void)
{
	struct ibv_device **list = CREATE(ibv_get_device_list(NULL));
	struct device *device = CREATE(calloc(1, sizeof(*device)));
	union ibv_gid gid;
	int gid_index;

	check(list[0], "there is no RDMA device");
	device->context = CREATE(ibv_open_device(list[0]));
	ibv_free_device_list(list);
	/* For is_lost(), which several threads may call at once. */
	MUST(fcntl(device->context->async_fd, F_SETFL, O_NONBLOCK));
	MUST(ibv_query_device(device->context, &device->limits));
	MUST(ibv_query_port(device->context, PORT, &device->port));

	device->provider = provider_of(device->context);
	device->is_roce = device->port.link_layer == IBV_LINK_LAYER_ETHERNET;
	gid_index = device->is_roce ? IPV4_GID : 0;
	MUST(ibv_query_gid(device->context, PORT, gid_index, &gid));
	device->own_address = address_of(gid, gid_index);
	return device;
}

void close_device(struct device *device)
{
	MUST(ibv_close_device(device->context));
	free(device);
}

void run_command(struct device *device)
{
	struct ibv_pd *pd = CREATE(ibv_alloc_pd(device->context));

	MUST(ibv_dealloc_pd(pd));
}

void *next_register_mapping(const void *after)
{
	FILE *maps = CREATE(fopen("/proc/self/smaps", "r"));
	void *candidate = NULL, *found = NULL;
	char line[512];

	while (!found && fgets(line, sizeof(line), maps)) {
		if (strstr(line, "/dev/infiniband/uverbs")) {
			candidate = (void *)strtoul(line, NULL, 16);
		} else if (!strncmp(line, "VmFlags:", strlen("VmFlags:"))) {
			if (candidate > after && strstr(line, " wr ") && strstr(line, " io "))
				found = candidate;
			candidate = NULL;
		}
	}
	fclose(maps);
	return found;
}

union ibv_gid parse_gid(const char *text)
{
	union ibv_gid gid;

	check(inet_pton(AF_INET6, text, &gid) == 1, "%s is no GID", text);
	return gid;
}

struct ibv_ah_attr address_of(union ibv_gid gid, int sgid_index)
{
	return (struct ibv_ah_attr){
		.is_global = 1,
		.port_num = PORT,
		.grh = { .dgid = gid, .sgid_index = sgid_index, .hop_limit = 64 },
	};
}

struct ibv_mr *map_region(struct ibv_pd *pd, size_t size, int access)
{
	return CREATE(ibv_reg_mr(pd, map_pages(size), size, access));
}

void unmap_region(struct ibv_mr *mr)
{
	struct ibv_mr old = *mr;

	MUST(ibv_dereg_mr(mr));
	MUST(munmap(old.addr, old.length));
}

struct ibv_sge span(const struct ibv_mr *mr, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr + offset, length, mr->lkey };
}
