// SPDX-License-Identifier: GPL-2.0
#include <fnmatch.h>
#include <sys/wait.h>

#include "base.h"
#include "runner.h"

static const char *wanted, *unwanted;
static int ran, failed;

static bool is_selected(const char *name)
{
	return !fnmatch(wanted, name, 0) && fnmatch(unwanted, name, FNM_EXTMATCH);
}

void skip_case(const char *name, const char *why)
{
	if (is_selected(name))
		printf("ok %d %s # SKIP %s\n", ++ran, name, why);
}

void run_case(const char *name, void (*body)(int variant), int variant)
{
	int status;
	pid_t child;

	if (!is_selected(name))
		return;
	child = spawn();
	if (!child) {
		body(variant);
		exit(EXIT_SUCCESS);
	}
	waitpid(child, &status, 0);
	failed += !!status;
	printf("%sok %d %s\n", status ? "not " : "", ++ran, name);
}

int run_cases(void (*all_cases)(void), const char *pattern, const char *exception)
{
	wanted = pattern;
	unwanted = exception;
	puts("TAP version 13");
	all_cases();
	printf("1..%d\n", ran);
	return failed || !ran;
}
