// SPDX-License-Identifier: GPL-2.0
/* Commands that libibverbs does not send, straight to the driver. */
#include <rdma/efa-abi.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>

#include "cases.h"

#define CQ_DEPTH	8

static struct end a;
static uint16_t sub_cqs = 1;
static union {
	struct ib_uverbs_ioctl_hdr header;
	char space[512];
} command;

static void begin(uint16_t object, uint16_t method)
{
	memset(&command, 0, sizeof(command));
	command.header.object_id = object;
	command.header.method_id = method;
	command.header.driver_id = RDMA_DRIVER_EFA;
}

/* @data is an input of up to 8 bytes itself, and otherwise an address. */
static void add(uint16_t id, uint16_t length, uint64_t data)
{
	command.header.attrs[command.header.num_attrs++] = (struct ib_uverbs_attr){
		.attr_id = id,
		.len = length,
		.flags = UVERBS_ATTR_F_MANDATORY,
		.data = data,
	};
}

static int send_command(void)
{
	command.header.length = sizeof(command.header) +
				command.header.num_attrs * sizeof(struct ib_uverbs_attr);
	return ioctl(a.device->context->cmd_fd, RDMA_VERBS_IOCTL, &command) ? errno : 0;
}

static void begin_cq(uint32_t entry_size, uint8_t flags)
{
	static struct efa_ibv_create_cq_resp response;
	static struct efa_ibv_create_cq request;
	static uint32_t depth;

	request = (struct efa_ibv_create_cq){
		.cq_entry_size = entry_size,
		.num_sub_cqs = sub_cqs,
		.flags = flags,
	};
	begin(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE);
	add(UVERBS_ATTR_CREATE_CQ_HANDLE, 0, 0);
	add(UVERBS_ATTR_CREATE_CQ_CQE, sizeof(uint32_t), CQ_DEPTH);
	add(UVERBS_ATTR_CREATE_CQ_USER_HANDLE, sizeof(uint64_t), 0);
	add(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, sizeof(uint32_t), 0);
	add(UVERBS_ATTR_CREATE_CQ_RESP_CQE, sizeof(depth), (uintptr_t)&depth);
	add(UVERBS_ATTR_UHW_IN, sizeof(request), (uintptr_t)&request);
	add(UVERBS_ATTR_UHW_OUT, sizeof(response), (uintptr_t)&response);
}

static long failed_commands(void)
{
	char path[IBV_SYSFS_PATH_MAX + 32];

	/* The core keeps a counter's value for some milliseconds. */
	usleep(30000);
	snprintf(path, sizeof(path), "%s/hw_counters/cmds_err",
		 a.pd->context->device->ibdev_path);
	return sum_in_file(path, "");
}

/* The device would refuse the same sizes, but the driver must not leave that to it. */
static void entry_sizes(int unused)
{
	static const uint32_t sizes[] = { 0, 16, 24, 32, 64 };
	struct efadv_device_attr offered;
	long before;

	open_end(&a, IBV_QPT_UD);
	before = failed_commands();
	MUST(efadv_query_device(a.device->context, &offered, sizeof(offered)));
	check(offered.device_caps & EFADV_DEVICE_ATTR_CAPS_CQ_WITH_SGID, "no source GIDs");
	/* libibverbs keeps their number to itself. It is 1, or 2 in the other profile. */
	begin_cq(32, 0);
	sub_cqs += !!send_command();
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		for (int with_gid = 0; with_gid < 2; with_gid++) {
			bool valid = sizes[i] == 32 || (sizes[i] == 16 && !with_gid);
			int error;

			begin_cq(sizes[i], with_gid ? EFA_CREATE_CQ_WITH_SGID : 0);
			error = send_command();
			check(error == (valid ? 0 : EINVAL), "%u bytes with%s source GIDs: %s",
			      sizes[i], with_gid ? "" : "out", strerror(error));
		}
	}
	check(failed_commands() == before, "a bad size reached the device");
}

static void port_speed(int unused)
{
	char path[IBV_SYSFS_PATH_MAX + 32];
	uint64_t speed = 0;
	long gbps;

	open_end(&a, IBV_QPT_UD);
	snprintf(path, sizeof(path), "%s/ports/%d/rate", a.pd->context->device->ibdev_path, PORT);
	gbps = sum_in_file(path, "");
	begin(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT_SPEED);
	add(UVERBS_ATTR_QUERY_PORT_SPEED_PORT_NUM, sizeof(uint64_t), PORT);
	add(UVERBS_ATTR_QUERY_PORT_SPEED_RESP, sizeof(speed), (uintptr_t)&speed);
	MUST(send_command());
	check(speed && speed == 10UL * gbps, "%lu times 100 Mb/s, not %ld Gb/s", speed, gbps);
}

static void refused(int error)
{
	check(error == EOPNOTSUPP, "%s, not EOPNOTSUPP", strerror(error));
}

static void cq_buffer(int unused)
{
	open_end(&a, IBV_QPT_UD);
	begin_cq(32, 0);
	add(UVERBS_ATTR_CREATE_CQ_BUFFER_VA, sizeof(uint64_t), a.card.address);
	add(UVERBS_ATTR_CREATE_CQ_BUFFER_LENGTH, sizeof(uint64_t), PAGE);
	refused(send_command());
}

static void completion_counters(int unused)
{
	uint32_t count;

	open_end(&a, IBV_QPT_UD);
	begin(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_COMP_CNTR_CAPS);
	add(UVERBS_ATTR_QUERY_COMP_CNTR_CAPS_MAX_COUNTERS, sizeof(count), (uintptr_t)&count);
	refused(send_command());

	begin(UVERBS_OBJECT_COMP_CNTR, UVERBS_METHOD_COMP_CNTR_CREATE);
	add(UVERBS_ATTR_CREATE_COMP_CNTR_HANDLE, 0, 0);
	refused(send_command());
}

void command_cases(void)
{
	run_case("source-gid/entry-sizes", entry_sizes, 0);
	run_case("attributes/port-speed", port_speed, 0);
	run_case("unsupported/cq-buffer", cq_buffer, 0);
	run_case("unsupported/completion-counters", completion_counters, 0);
}
