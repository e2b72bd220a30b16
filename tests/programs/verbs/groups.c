// SPDX-License-Identifier: GPL-2.0
#include <net/if.h>
#include <rdma/rdma_cma.h>

#include "groups.h"

/* The one after RoCE's. */
#define UDP_PORT	4792

static struct membership {
	struct ibv_qp *qp;
	union ibv_gid gid;
} memberships[MAX_QPS];

static struct rdma_cm_id *cm_id;
static struct ibv_ah_attr cm_address;
static int udp_socket = -1;

static struct sockaddr_storage socket_address(const union ibv_gid *gid, uint16_t port)
{
	struct sockaddr_storage address = {};
	struct sockaddr_in6 *ipv6 = (void *)&address;
	struct sockaddr_in *ipv4 = (void *)&address;

	if (IN6_IS_ADDR_V4MAPPED((struct in6_addr *)gid->raw)) {
		*ipv4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
		memcpy(&ipv4->sin_addr, gid->raw + 12, sizeof(ipv4->sin_addr));
	} else {
		*ipv6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
		memcpy(&ipv6->sin6_addr, gid->raw, sizeof(ipv6->sin6_addr));
	}
	return address;
}

/* The ID has no channel, so each call waits for its event. */
static void join_through_cm(struct ibv_context *context, const struct group *group)
{
	struct sockaddr_storage source, destination = socket_address(&group->gid, 0);
	union ibv_gid own;

	MUST(ibv_query_gid(context, PORT, group->sgid_index, &own));
	source = socket_address(&own, 0);
	MUST(rdma_create_id(NULL, &cm_id, NULL, RDMA_PS_UDP));
	MUST(rdma_bind_addr(cm_id, (void *)&source));
	MUST(rdma_join_multicast(cm_id, (void *)&destination, NULL));
	check(cm_id->event->event == RDMA_CM_EVENT_MULTICAST_JOIN &&
	      cm_id->event->param.ud.qp_num == MULTICAST_QPN, "rdma_cm did not join");
	cm_address = cm_id->event->param.ud.ah_attr;
}

struct ibv_ah_attr address_of_group(const struct group *group)
{
	return group->through_cm ? cm_address : address_of(group->gid, group->sgid_index);
}

static struct membership *membership_of(struct ibv_qp *qp)
{
	for (int i = 0; i < MAX_QPS; i++)
		if (memberships[i].qp == qp)
			return &memberships[i];
	fail("there is no such membership");
}

void join_group(struct ibv_qp *qp, const struct group *group)
{
	struct membership membership = { .qp = qp };

	if (group->through_cm && !cm_id)
		join_through_cm(qp->context, group);
	membership.gid = address_of_group(group).grh.dgid;
	MUST(ibv_attach_mcast(qp, &membership.gid, 0));
	*membership_of(NULL) = membership;
}

void leave_group(struct ibv_qp *qp)
{
	struct membership *membership = membership_of(qp);

	membership->qp = NULL;
	MUST(ibv_detach_mcast(qp, &membership->gid, 0));
}

void leave_all_groups(void)
{
	for (int i = 0; i < MAX_QPS; i++)
		if (memberships[i].qp)
			leave_group(memberships[i].qp);
	if (cm_id)
		rdma_destroy_id(cm_id);
	cm_id = NULL;
	if (udp_socket >= 0)
		close(udp_socket);
	udp_socket = -1;
}

static int open_socket(int family)
{
	int fd = socket(family, SOCK_DGRAM, 0), yes = 1;

	check(fd >= 0, "opening a socket: %m");
	MUST(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, NETDEV, sizeof(NETDEV)));
	MUST(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)));
	return fd;
}

void join_by_ip(const struct group *group)
{
	struct group_req request = {
		.gr_interface = if_nametoindex(NETDEV),
		.gr_group = socket_address(&group->gid, UDP_PORT),
	};
	int family = request.gr_group.ss_family;

	if (udp_socket >= 0)
		return;
	udp_socket = open_socket(family);
	MUST(bind(udp_socket, (void *)&request.gr_group, sizeof(request.gr_group)));
	MUST(setsockopt(udp_socket, family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6, MCAST_JOIN_GROUP,
			&request, sizeof(request)));
}

void send_by_ip(const struct group *group)
{
	struct sockaddr_storage to = socket_address(&group->gid, UDP_PORT);
	int fd = open_socket(to.ss_family);

	check(sendto(fd, &group->gid, sizeof(group->gid), 0, (void *)&to, sizeof(to)) > 0,
	      "sending by UDP: %m");
	close(fd);
}

void receive_by_ip(const struct group *group)
{
	union ibv_gid data;

	check(is_readable(udp_socket, PATIENCE_US / 1000), "the NIC got no datagram");
	check(recv(udp_socket, &data, sizeof(data), MSG_TRUNC) == sizeof(data) &&
	      !memcmp(&data, &group->gid, sizeof(data)), "the NIC's datagram is wrong");
}
