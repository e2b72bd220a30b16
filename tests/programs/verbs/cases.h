/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CASES_H
#define CASES_H

#include "end.h"

/* What varies between the cases that share a function. */
struct variant {
	enum ibv_wr_opcode opcode;
	uint32_t length;
	enum ibv_mtu mtu;
	int kind;
};

struct named_opcode {
	const char *name;
	enum ibv_wr_opcode opcode;
};

/* Runs @body if the command line selects the name that @format gives. */
void run_case(void (*body)(struct variant), struct variant v, const char *format, ...);
/* Ends the running case as skipped. */
_Noreturn void skip(const char *reason);

#define PLAIN	((struct variant){})

void rc_cases(void);
void atomic_cases(void);
void ud_cases(void);
void srq_cases(void);
void error_cases(void);
void notify_cases(void);

/* These need a PVRDMA device with the extensions at @near and @sibling, and @far on its link. */
void injection_cases(struct end *near, struct end *far);
void address_cases(struct end *near, struct end *sibling, struct end *far);

#endif
