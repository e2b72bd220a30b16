/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CASES_H
#define CASES_H

#include "objects.h"

/* Runs @body in a process of its own, which must leave no object behind when it exits. */
void run_case(const char *name, void (*body)(int variant), int variant);

void device_cases(void);
void lifetime_cases(void);
void memory_cases(void);
void queue_cases(void);
void xrc_cases(void);
void doorbell_cases(void);
void counter_cases(void);
/* These come last, as the events that they cause go on after them. */
void net_device_cases(void);

/* Holds one of everything while the script removes the device. */
void outlive_device(void);

#endif
