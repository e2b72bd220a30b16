// SPDX-License-Identifier: GPL-2.0
/*
 * Preloaded into perftest, which uses inline data and ibv_wr_* only on the devices in a list of
 * its own. This gives any device the number of one of those.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>

/* With --no_ddp, and unless it is asked for SRD, perftest then makes no vendor's own calls. */
#define EFA_PART_ID 0xefa0

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attributes)
{
	typeof(&ibv_query_device) real = dlvsym(RTLD_NEXT, "ibv_query_device", "IBVERBS_1.1");
	int error = real(context, attributes);

	attributes->vendor_part_id = EFA_PART_ID;
	return error;
}
