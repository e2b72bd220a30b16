/* SPDX-License-Identifier: GPL-2.0 */
/* An end's part in multicast groups: through the verbs, through rdma_cm, and through its NIC. */
#ifndef GROUPS_H
#define GROUPS_H

#include "protocol.h"

#define MULTICAST_QPN	0xffffff

/* Each QP is in one group at most. */
void join_group(struct ibv_qp *qp, const struct group *group);
void leave_group(struct ibv_qp *qp);
void leave_all_groups(void);
struct ibv_ah_attr address_of_group(const struct group *group);

/* These use UDP, and the datagram holds the group's GID. */
void join_by_ip(const struct group *group);
void send_by_ip(const struct group *group);
void receive_by_ip(const struct group *group);

#endif
