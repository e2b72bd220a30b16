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
	enum ibv_qp_type type;
	bool builder;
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

/* The kind is 0 for a fetch-and-add, and 2 for a compare-and-swap. */
void one_atomic(struct variant v);
void one_datagram(struct variant v);

void rc_cases(void);
void atomic_cases(void);
void ud_cases(void);
void srq_cases(void);
void error_cases(void);
void notify_cases(void);

/* The stock provider has none of these. */
void inline_cases(void);
void service_cases(void);
void window_cases(void);
void placement_cases(void);
void multicast_cases(void);

/* These need a PVRDMA device with the extensions at @near and @sibling, and @far on its link. */
void injection_cases(struct end *near, struct end *far);
void address_cases(struct end *near, struct end *sibling, struct end *far);

#endif
