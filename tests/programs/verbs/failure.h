/* SPDX-License-Identifier: GPL-2.0 */
/* Leaves a case, or a request, at its first failure. */
#ifndef FAILURE_H
#define FAILURE_H

#include <setjmp.h>
#include <stdio.h>

extern jmp_buf failure_exit;
extern char failure_text[400];

#define fail(...) do {							\
	snprintf(failure_text, sizeof(failure_text), __VA_ARGS__);	\
	longjmp(failure_exit, 1);					\
} while (0)

#endif
