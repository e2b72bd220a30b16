/* SPDX-License-Identifier: GPL-2.0 */
/* What an end does without libibverbs. */
#ifndef BYPASS_H
#define BYPASS_H

#include "protocol.h"

void read_mac(uint8_t *mac);
void inject_frame(const struct frame *frame);
uint64_t read_counter(struct ibv_context *context, const char *name);
void tamper_with_ah(struct ibv_ah *ah, struct tampering tampering);
/* Returns the driver's answer. Bytes that it did not write are 0xff. */
struct bytes create_kernel_ah(struct ibv_pd *pd, const struct kernel_ah *wanted);

#endif
