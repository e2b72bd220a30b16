// SPDX-License-Identifier: GPL-2.0
/* Checks every byte that an RDMA device moves, and every status that it reports. */
#include <fnmatch.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cases.h"

static const char usage[] =
	"usage: verbs-test [OPTION...] [PATTERN...]\n"
	"Runs the cases that match a shell PATTERN and no !PATTERN, and prints TAP.\n"
	"  --gid INDEX   the source GID (default 1)\n"
	"  --remote FD   the responder is the 'verbs-test --serve' on the socket FD\n"
	"  --reverse     swap the requester and the responder\n"
	"  --pvrdma      run the cases that need PVRDMA's extensions, and --remote\n"
	"  --serve       be one end, on the socket that is standard input\n";

enum mode { FORWARD, REVERSE, PVRDMA };
enum outcome { PASSED, FAILED, SKIPPED };

static jmp_buf case_exit;
static char **patterns;
static int ran, failed;

static bool selected(const char *name)
{
	bool restricted = false, matched = false;

	for (char **pattern = patterns; *pattern; pattern++) {
		if (**pattern != '!') {
			restricted = true;
			matched |= !fnmatch(*pattern, name, 0);
		} else if (!fnmatch(*pattern + 1, name, 0)) {
			return false;
		}
	}
	return matched || !restricted;
}

void skip(const char *reason)
{
	snprintf(failure_text, sizeof(failure_text), "%s", reason);
	longjmp(case_exit, SKIPPED);
}

void run_case(void (*body)(struct variant), struct variant v, const char *format, ...)
{
	char name[80];
	va_list args;

	va_start(args, format);
	vsnprintf(name, sizeof(name), format, args);
	va_end(args);
	if (!selected(name))
		return;

	ran++;
	switch (setjmp(case_exit)) {
	case PASSED:
		body(v);
		verify_memory();
		printf("ok %d %s\n", ran, name);
		break;
	case SKIPPED:
		printf("ok %d %s # SKIP %s\n", ran, name, failure_text);
		break;
	default:
		printf("# %s\nnot ok %d %s\n", failure_text, ran, name);
		failed++;
	}
}

static int spawn_end(int gid_index)
{
	int fds[2];
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, fds))
		err(EXIT_FAILURE, "socketpair");
	child = fork();
	if (child < 0)
		err(EXIT_FAILURE, "fork");
	if (!child) {
		dup2(fds[1], STDIN_FILENO);
		closefrom(STDERR_FILENO + 1);
		_exit(serve(STDIN_FILENO, gid_index));
	}
	close(fds[1]);
	return fds[0];
}

static int number(const char *text)
{
	char *rest;
	long value = strtol(text, &rest, 10);

	if (rest == text || *rest || value < 0 || value > INT_MAX)
		errx(2, "'%s' is not an integer", text);
	return value;
}

static void portable_cases(struct end *from, struct end *to)
{
	pair_up(from, to);
	rc_cases();
	atomic_cases();
	ud_cases();
	srq_cases();
	error_cases();
	notify_cases();
	if (from->identity.provider == STOCK_PROVIDER || to->identity.provider == STOCK_PROVIDER)
		return;
	inline_cases();
	service_cases();
	placement_cases();
	multicast_cases();
	window_cases();
}

static int run_all(int gid_index, int remote, enum mode mode)
{
	static struct end near = { .name = "first end" }, sibling = { .name = "second end" },
			  far = { .name = "other end" };

	setlinebuf(stdout);
	puts("TAP version 13");
	failure_exit = &case_exit;
	if (setjmp(case_exit)) {
		printf("Bail out! %s\n", failure_text);
		return EXIT_FAILURE;
	}
	near.fd = spawn_end(gid_index);
	sibling.fd = spawn_end(gid_index);
	far.fd = remote < 0 ? sibling.fd : remote;
	identify(&near);
	identify(&far);

	if (mode == FORWARD) {
		portable_cases(&near, &far);
	} else if (mode == REVERSE) {
		portable_cases(&far, &near);
	} else {
		identify(&sibling);
		injection_cases(&near, &far);
		address_cases(&near, &sibling, &far);
	}
	printf("1..%d\n", ran);

	/* Whoever runs next may unload the driver. */
	close(near.fd);
	close(sibling.fd);
	while (wait(NULL) > 0)
		;
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "gid", required_argument, NULL, 'g' },
		{ "remote", required_argument, NULL, 'r' },
		{ "reverse", no_argument, NULL, 'R' },
		{ "pvrdma", no_argument, NULL, 'p' },
		{ "serve", no_argument, NULL, 's' },
		{}
	};
	enum mode mode = FORWARD;
	bool server = false;
	int option, gid_index = IPV4_GID, far = -1;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		switch (option) {
		case 'g':
			gid_index = number(optarg);
			break;
		case 'r':
			far = number(optarg);
			break;
		case 'R':
			mode = REVERSE;
			break;
		case 'p':
			mode = PVRDMA;
			break;
		case 's':
			server = true;
			break;
		default:
			fputs(usage, stderr);
			return 2;
		}
	}
	if (server)
		return serve(STDIN_FILENO, gid_index);
	patterns = argv + optind;
	if (mode == PVRDMA && far < 0)
		errx(2, "--pvrdma needs --remote");
	return run_all(gid_index, far, mode);
}
