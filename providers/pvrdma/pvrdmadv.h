/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Direct verbs of the PVRDMA provider: what the device knows, and libibverbs
 * has no word for. Link with -lpvrdma. See pvrdmadv(7).
 */

#ifndef __PVRDMADV_H__
#define __PVRDMADV_H__

#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

bool pvrdmadv_is_supported(struct ibv_device *device);

enum pvrdmadv_device_caps {
	PVRDMADV_DEVICE_CAPS_SOURCE_GID = 1 << 0,
	PVRDMADV_DEVICE_CAPS_LOOPBACK = 1 << 1,
	PVRDMADV_DEVICE_CAPS_QUIET_DOORBELLS = 1 << 2,
};

struct pvrdmadv_device_attr {
	uint64_t comp_mask;
	uint32_t device_caps;
	uint32_t max_inline_data;
};

int pvrdmadv_query_device(struct ibv_context *context,
			  struct pvrdmadv_device_attr *attr, uint32_t inlen);

enum pvrdmadv_ah_flags {
	PVRDMADV_AH_LOOPBACK = 1 << 0,
};

struct pvrdmadv_ah_attr {
	uint64_t comp_mask;
	uint16_t flags;
	uint8_t dmac[6];
};

int pvrdmadv_query_ah(struct ibv_ah *ah, struct pvrdmadv_ah_attr *attr,
		      uint32_t inlen);

enum pvrdmadv_wc_flags {
	PVRDMADV_WC_EX_WITH_SGID = 1 << 0,
};

struct pvrdmadv_cq_init_attr {
	uint64_t comp_mask;
	uint64_t wc_flags;
};

struct ibv_cq_ex *pvrdmadv_create_cq(struct ibv_context *context,
				     struct ibv_cq_init_attr_ex *attr_ex,
				     struct pvrdmadv_cq_init_attr *attr,
				     uint32_t inlen);

struct pvrdmadv_cq;

struct pvrdmadv_cq *pvrdmadv_cq_from_ibv_cq_ex(struct ibv_cq_ex *cq);

enum pvrdmadv_network_type {
	PVRDMADV_NETWORK_ROCE_V1,
	PVRDMADV_NETWORK_IPV4,
	PVRDMADV_NETWORK_IPV6,
};

int pvrdmadv_wc_read_sgid(struct pvrdmadv_cq *cq, union ibv_gid *sgid);
int pvrdmadv_wc_read_network_type(struct pvrdmadv_cq *cq,
				  enum pvrdmadv_network_type *type);

/*
 * What a parent domain's allocator is asked for: the low half of resource_type.
 * The high half is RDMA_DRIVER_VMW_PVRDMA.
 */
enum pvrdmadv_resource_type {
	PVRDMADV_RES_TYPE_QP = 1,
	PVRDMADV_RES_TYPE_CQ,
	PVRDMADV_RES_TYPE_SRQ,
};

#ifdef __cplusplus
}
#endif

#endif /* __PVRDMADV_H__ */
