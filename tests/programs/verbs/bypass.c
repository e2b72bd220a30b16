// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <limits.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <rdma/vmw_pvrdma-abi.h>
#include <sys/ioctl.h>
#include <sys/times.h>

#include "bypass.h"

static int packet_socket(void)
{
	static int fd = -1;

	if (fd < 0)
		fd = socket(AF_PACKET, SOCK_RAW, 0);
	if (fd < 0)
		fail("opening a packet socket: %m");
	return fd;
}

void read_mac(uint8_t *mac)
{
	struct ifreq request = { .ifr_name = NETDEV };

	if (ioctl(packet_socket(), SIOCGIFHWADDR, &request))
		fail("reading the MAC of " NETDEV ": %m");
	memcpy(mac, request.ifr_hwaddr.sa_data, ETH_ALEN);
}

void inject_frame(const struct frame *frame)
{
	struct sockaddr_ll link = { .sll_family = AF_PACKET, .sll_ifindex = if_nametoindex(NETDEV) };

	if (sendto(packet_socket(), frame->data, frame->length, 0, (void *)&link, sizeof(link)) < 0)
		fail("sending a frame: %m");
}

/*
 * sysfs keeps the counters for 10 ms, and even with a lifespan of 0 until the
 * next jiffy. times() counts jiffies too, in units of 10 ms.
 */
static void outlast_cached_counters(void)
{
	clock_t start = times(NULL);

	while (times(NULL) - start < 3)
		usleep(5000);
}

uint64_t read_counter(struct ibv_context *context, const char *name)
{
	char path[PATH_MAX];
	uint64_t count;
	FILE *file;
	int fields;

	outlast_cached_counters();
	snprintf(path, sizeof(path), "%s/ports/%d/hw_counters/%s", context->device->ibdev_path,
		 PORT, name);
	file = fopen(path, "r");
	if (!file)
		fail("opening the counter %s: %m", name);
	fields = fscanf(file, "%" SCNu64, &count);
	fclose(file);
	if (fields != 1)
		fail("the counter %s holds no number", name);
	return count;
}

/* Both providers keep the vector after the handle, and copy it into each request. */
void tamper_with_ah(struct ibv_ah *ah, struct tampering tampering)
{
	struct pvrdma_av *av = (void *)(ah + 1);

	if (av->port_pd >> 24 != PORT || av->src_path_bits != 0x80)
		fail("the handle has no PVRDMA address vector where expected");
	av->gid_index = tampering.gid_index;
	av->reserved[0] = tampering.loopback_bit;
	if (tampering.dmac[0])
		memcpy(av->dmac, tampering.dmac, ETH_ALEN);
}

static struct ib_uverbs_attr pointer_attribute(uint16_t id, const void *data, uint16_t size)
{
	return (struct ib_uverbs_attr){ .attr_id = id, .len = size, .data = (uintptr_t)data };
}

/* Only the ioctl can give a buffer a size that is no multiple of four. */
struct bytes create_kernel_ah(struct ibv_pd *pd, const struct kernel_ah *wanted)
{
	struct ib_uverbs_create_ah command = {
		.pd_handle = pd->handle,
		.attr = {
			.is_global = 1,
			.port_num = PORT,
			.grh = { .sgid_index = wanted->sgid_index, .hop_limit = 64 },
		},
	};
	struct ib_uverbs_create_ah_resp response;
	struct bytes answer = {};
	const struct ib_uverbs_attr attributes[] = {
		{ .attr_id = UVERBS_ATTR_WRITE_CMD, .len = 8, .data = IB_USER_VERBS_CMD_CREATE_AH },
		pointer_attribute(UVERBS_ATTR_CORE_IN, &command, sizeof(command)),
		pointer_attribute(UVERBS_ATTR_CORE_OUT, &response, sizeof(response)),
		pointer_attribute(UVERBS_ATTR_UHW_OUT, answer.data, wanted->answer_size),
	};
	union {
		struct ib_uverbs_ioctl_hdr header;
		char room[sizeof(struct ib_uverbs_ioctl_hdr) + sizeof(attributes)];
	} call = { .header = {
		.length = sizeof(call),
		.object_id = UVERBS_OBJECT_DEVICE,
		.method_id = UVERBS_METHOD_INVOKE_WRITE,
		.num_attrs = ARRAY_SIZE(attributes),
		.driver_id = RDMA_DRIVER_VMW_PVRDMA,
	} };
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_destroy_ah body;
	} destroy = { .header = { IB_USER_VERBS_CMD_DESTROY_AH, sizeof(destroy) / 4, 0 } };

	memset(answer.data, 0xff, sizeof(answer.data));
	memcpy(command.attr.grh.dgid, wanted->dgid.raw, sizeof(wanted->dgid));
	memcpy(call.room + sizeof(call.header), attributes, sizeof(attributes));
	if (ioctl(pd->context->cmd_fd, RDMA_VERBS_IOCTL, &call))
		fail("creating an address handle: %m");
	destroy.body.ah_handle = response.ah_handle;
	if (write(pd->context->cmd_fd, &destroy, sizeof(destroy)) < 0)
		fail("destroying an address handle: %m");
	return answer;
}
