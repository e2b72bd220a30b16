// SPDX-License-Identifier: GPL-2.0
/* What the device reports: completions, completion events and asynchronous events. */
#include <poll.h>

#include "rdma.h"

bool poll_cq(struct ibv_cq *cq, struct ibv_wc *wc)
{
	int count = ibv_poll_cq(cq, 1, wc);

	check(count >= 0, "polling failed");
	return count;
}

bool is_readable(int fd, int wait_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, wait_ms) > 0;
}

struct ibv_cq *next_cq_event(struct ibv_comp_channel *channel, int wait_ms)
{
	struct ibv_cq *cq;
	void *unused;

	if (wait_ms >= 0 && !is_readable(channel->fd, wait_ms))
		return NULL;
	MUST(ibv_get_cq_event(channel, &cq, &unused));
	ibv_ack_cq_events(cq, 1);
	return cq;
}

bool next_async_event(struct device *device, int wait_ms, struct ibv_async_event *event)
{
	if (!is_readable(device->context->async_fd, wait_ms))
		return false;
	MUST(ibv_get_async_event(device->context, event));
	ibv_ack_async_event(event);
	return true;
}

bool is_lost(struct device *device)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(device->context, &event)) {
		device->events++;
		if (event.event_type == IBV_EVENT_DEVICE_FATAL)
			device->lost = true;
		ibv_ack_async_event(&event);
	}
	return device->lost;
}
