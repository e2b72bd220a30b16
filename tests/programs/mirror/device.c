// SPDX-License-Identifier: GPL-2.0
/* The device, its ports and the addresses on them. */
#include <fcntl.h>

#include "cases.h"

static void attributes(int unused)
{
	struct ib_uverbs_ex_query_device_resp it;

	MUST(invoke(EX_CMD(QUERY_DEVICE), IN(ex_query_device), BYTES(it)));
	EQUAL(it.base.device_cap_flags, IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_XRC |
	      IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B);
	EQUAL(it.base.phys_port_cnt, 2);
	EQUAL(it.base.max_mw, 11);
	EQUAL(it.base.max_mcast_grp, 12);
	EQUAL(it.base.max_mcast_qp_attach, 13);
	EQUAL(it.base.max_total_mcast_qp_attach, 14);
	EQUAL(it.cq_moderation_caps.max_cq_moderation_count, 15);
	EQUAL(it.cq_moderation_caps.max_cq_moderation_period, 16);
}

static void context(int unused)
{
	uint32_t vectors;
	uint64_t support;

	open_device_file();
	MUST(METHOD(DEVICE, GET_CONTEXT, POINTER(GET_CONTEXT_NUM_COMP_VECTORS, vectors),
		    POINTER(GET_CONTEXT_CORE_SUPPORT, support)));
	EQUAL(vectors, 3);
	check(support & IB_UVERBS_CORE_SUPPORT_ROBUST_UDATA, "driver data is not robust");
}

static void ports(int unused)
{
	for (uint8_t port = 0; port <= 3; port++) {
		int error = port == 1 || port == 2 ? 0 : EINVAL;
		struct ib_uverbs_query_port_resp it;
		uint64_t speed;

		EQUAL(submit(CMD(QUERY_PORT), IN(query_port, .port_num = port), BYTES(it)), error);
		EQUAL(METHOD(DEVICE, QUERY_PORT_SPEED, VALUE(QUERY_PORT_SPEED_PORT_NUM, port),
			     POINTER(QUERY_PORT_SPEED_RESP, speed)), error);
		if (error)
			continue;
		EQUAL(it.max_msg_sz, 1000 * port);
		EQUAL(it.state, is_roce() && port == 1 ? IBV_PORT_DOWN : IBV_PORT_ACTIVE);
		EQUAL(speed, (uint64_t)port << 40);
	}
}

static const char *read_sysfs(const char *file)
{
	static char text[128];
	FILE *stream = CREATE(fopen(in_sysfs(file), "r"));

	CREATE(fgets(text, sizeof(text), stream));
	fclose(stream);
	return text;
}

static void gid_table(int unused)
{
	contains(read_sysfs("ports/2/gids/3"), "fe80:0000:0000:0000:0000:0000:0002:0003\n");
}

static void node_desc_file(int unused)
{
	int fd = open(in_sysfs("node_desc"), O_WRONLY);
	char full[64];

	EQUAL(write(fd, "a long name", 11), 11);
	EQUAL(write(fd, "glass", 5), 5);
	reflected("description a long name;description glass;");
	memset(full, 'x', sizeof(full));
	REFUSED(ENOSPC, write(fd, full, sizeof(full)) < 0 ? errno : 0);
	EQUAL(strcmp(read_sysfs("node_desc"), "glass\n"), 0);
}

static void address_handle(int unused)
{
	const char *journal;
	struct object ah;

	MUST(create_ah(&ah, 2));
	journal = read_journal();
	contains(journal, "ah %u pd %u ", ah.id, pd.id);
	contains(journal, "port: 2, service_level: 3, static_rate: 4,");
	contains(journal, "Gid([ff, e, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1])");
	contains(journal, "flow_label: 12345, hop_limit: 6, traffic_class: 7 ");
	contains(journal, "mac: %s", is_roce() ? "Some([33, 33, 0, 0, 0, 1])" : "None");
	REFUSED(EINVAL, create_ah(&ah, 3));
}

/* The core also reports that the port's GIDs come and go. */
static void expect_decision(const char *action, const char *event)
{
	struct ib_uverbs_async_event_desc it;

	shell("ip link set %s_net %s", device_name, action);
	do
		read_event(async_fd, BYTES(it));
	while (it.event_type == IBV_EVENT_GID_CHANGE);
	EQUAL(it.event_type, IBV_EVENT_SM_CHANGE);
	EQUAL(it.element, 2);
	contains(read_journal(), "port 2 %s Ok(());", event);
}

static void net_device_events(int unused)
{
	expect_decision("down", "Down");
	expect_decision("up", "Up");
}

void device_cases(void)
{
	run_case("device/attributes", attributes, 0);
	run_case("device/context", context, 0);
	run_case("device/ports", ports, 0);
	run_case("device/description", node_desc_file, 0);
	run_case("device/address-handle", address_handle, 0);
	if (!is_roce())
		run_case("device/gids", gid_table, 0);
}

void net_device_cases(void)
{
	if (is_roce())
		run_case("device/net-device-events", net_device_events, 0);
}
