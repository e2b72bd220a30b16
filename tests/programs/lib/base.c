// SPDX-License-Identifier: GPL-2.0
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#include "base.h"

_Thread_local char failure_text[FAILURE_SIZE];
jmp_buf *failure_exit;

void give_up(void)
{
	if (failure_exit)
		longjmp(*failure_exit, 1);
	errx(EXIT_FAILURE, "%s", failure_text);
}

void *created(void *object, const char *call)
{
	check(object, "%s: %m", call);
	return object;
}

void succeeded(int error, const char *call)
{
	check(!error, "%s: %s", call, strerror(error > 0 ? error : errno));
}

int64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

void keep_waiting(int64_t began, const char *what)
{
	check(now_us() - began < PATIENCE_US, "gave up waiting for %s", what);
	usleep(100);
}

uint64_t random_next(uint64_t *state)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return *state ^ *state >> 32;
}

void fill(void *memory, size_t size, uint64_t seed)
{
	for (uint64_t *word = memory; size; size -= sizeof(*word))
		*word++ = random_next(&seed);
}

bool holds(const void *memory, size_t size, uint64_t seed)
{
	for (const uint64_t *word = memory; size; size -= sizeof(*word))
		if (*word++ != random_next(&seed))
			return false;
	return true;
}

static void *map(size_t size, int flags)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   flags | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	check(pages != MAP_FAILED, "mapping %zu bytes: %m", size);
	return pages;
}

void *map_pages(size_t size)
{
	return map(size, MAP_PRIVATE);
}

void *map_shared_pages(size_t size)
{
	return map(size, MAP_SHARED);
}

long sum_in_file(const char *path, const char *label)
{
	FILE *file = CREATE(fopen(path, "r"));
	bool found = false;
	char line[256];
	long sum = 0;

	while (fgets(line, sizeof(line), file)) {
		const char *text = line + strspn(line, " ");

		if (!strncmp(text, label, strlen(label))) {
			sum += strtol(text + strlen(label), NULL, 10);
			found = true;
		}
	}
	fclose(file);
	check(found, "%s has no %s", path, label);
	return sum;
}

long pinned_kib(void)
{
	return sum_in_file("/proc/self/status", "VmPin:");
}

void rendezvous(const char *stage)
{
	puts(stage);
	check(getchar() == '\n', "nobody answered '%s'", stage);
}

pid_t spawn(void)
{
	pid_t child = fork();

	check(child >= 0, "fork: %m");
	if (!child)
		MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
	return child;
}

void expect_success_of(pid_t child)
{
	int status;

	check(waitpid(child, &status, 0) == child && !status, "the other process failed");
}
