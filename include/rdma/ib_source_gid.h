/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Completion queues that report the sender's GID, for which struct ib_wc has
 * no field. The rust_rdma module provides these functions.
 */

#ifndef _RDMA_IB_SOURCE_GID_H
#define _RDMA_IB_SOURCE_GID_H

#include <rdma/ib_verbs.h>

/**
 * ib_create_source_gid_cq - Create a CQ whose completions carry a source GID
 * @device: The device, of any driver.
 * @cq_context: The value for the CQ's cq_context.
 * @nr_cqe: The least number of entries.
 *
 * The CQ is of type IB_POLL_DIRECT and has no completion handler. Poll it with
 * ib_poll_source_gid_cq(), or with ib_poll_cq() to leave the GIDs out. Free it
 * with ib_free_cq().
 *
 * Context: May sleep.
 * Return: The CQ, or an error pointer: -EOPNOTSUPP if @device cannot report
 * source GIDs, -EINVAL if @nr_cqe is out of range.
 */
struct ib_cq *ib_create_source_gid_cq(struct ib_device *device,
				      void *cq_context, int nr_cqe);

/**
 * ib_poll_source_gid_cq - Poll for completions and their source GIDs
 * @cq: The CQ.
 * @num_entries: The length of @wc and of @sgid.
 * @wc: Receives the completions.
 * @sgid: Receives each completion's source GID. It is zero except for a
 *	  successful receive.
 *
 * Context: Any context.
 * Return: The number of completions, or -EOPNOTSUPP if @cq did not come from
 * ib_create_source_gid_cq().
 */
int ib_poll_source_gid_cq(struct ib_cq *cq, int num_entries, struct ib_wc *wc,
			  union ib_gid *sgid);

#endif /* _RDMA_IB_SOURCE_GID_H */
