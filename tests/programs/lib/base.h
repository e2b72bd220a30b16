/* SPDX-License-Identifier: GPL-2.0 */
/* What all programs use: checks, time, seeded data, memory and processes. */
#ifndef BASE_H
#define BASE_H

#include <err.h>
#include <errno.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ARRAY_SIZE(array)	(sizeof(array) / sizeof(*(array)))
#define PAGE			4096UL
#define MIB			(1UL << 20)
#define GIB			(1UL << 30)

/* Only a failing trial waits this long. */
#define PATIENCE_US		(100 * 1000000LL)

#define FAILURE_SIZE		400

extern _Thread_local char failure_text[FAILURE_SIZE];
/* Set by a program that goes on after a failure. setjmp() then returns 1. */
extern jmp_buf *failure_exit;

/* Jumps to failure_exit. Without one, prints failure_text and ends the process with status 1. */
_Noreturn void give_up(void);

#define fail(...) do {						\
	snprintf(failure_text, FAILURE_SIZE, __VA_ARGS__);	\
	give_up();						\
} while (0)

#define check(condition, ...) do {				\
	if (!(condition))					\
		fail(__VA_ARGS__);				\
} while (0)

void *created(void *object, const char *call);
void succeeded(int error, const char *call);

#define CREATE(call)	created(call, #call)
#define MUST(call)	succeeded(call, #call)

int64_t now_us(void);
/* For a loop that waits: sleeps a little, or fails if it began too long ago. */
void keep_waiting(int64_t began, const char *what);

uint64_t random_next(uint64_t *state);
/* Both work on whole words, so @size is a multiple of 8. */
void fill(void *memory, size_t size, uint64_t seed);
bool holds(const void *memory, size_t size, uint64_t seed);

/* Zeroed pages. After a fork, both processes see those that are shared. */
void *map_pages(size_t size);
void *map_shared_pages(size_t size);

/* Adds up the numbers that follow @label at the start of a line, blanks aside. */
long sum_in_file(const char *path, const char *label);
long pinned_kib(void);

/* Tells the script that runs us how far we are, and waits for its answer. */
void rendezvous(const char *stage);

/* Like fork(), but the child does not outlive us. */
pid_t spawn(void);
void expect_success_of(pid_t child);

#endif
