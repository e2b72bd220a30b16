/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CASES_H
#define CASES_H

#include "end.h"
#include "runner.h"

void data_cases(void);
void dma_buf_cases(void);
void error_cases(void);
void completion_cases(void);
void command_cases(void);
void attribute_cases(void);
void refusal_cases(void);

/* Trades every kind of SRD request with the process at the other end of the socket @fd. */
void exchange(int fd);
/* Registers @size bytes from malloc(), or the most that the device offers, and copies in them. */
void large_region(size_t size);
/* Uses each verb once, and prints the first that fails, or "works". */
void victim(struct ibv_device *device);
/* Keeps the device busy, and expects it to go away after the first rendezvous(). */
void await_removal(void);

#endif
