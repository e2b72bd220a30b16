/* SPDX-License-Identifier: GPL-2.0 */
/* dma-bufs, which udmabuf makes of a process's own pages. */
#ifndef UDMABUF_H
#define UDMABUF_H

#include "base.h"

/* Returns a descriptor, and in @pages a mapping of the same memory. */
int create_dma_buf(size_t size, uint8_t **pages);
long dma_buf_references(int fd);
/* Skips the case if the kernel has no udmabuf. */
void run_with_udmabuf(const char *name, void (*body)(int variant));

#endif
