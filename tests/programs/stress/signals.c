// SPDX-License-Identifier: GPL-2.0
/* Signals that arrive at a random moment of each create verb. */
#include <rdma/rdma_user_ioctl_cmds.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>

#include "kinds.h"
#include "trials.h"

#define ATTEMPTS_PER_HIT	1000

static int command_fd;
static atomic_bool *creating;
static atomic_long hits;

/* Counts the signals that were raised while a create verb was in the kernel. */
static void note_signal(int number, siginfo_t *info, void *interrupted)
{
	const greg_t *registers = ((ucontext_t *)interrupted)->uc_mcontext.gregs;
	const uint8_t syscall[] = { 0x0f, 0x05 }, *next = (void *)registers[REG_RIP];

	if (*creating && !memcmp(next - sizeof(syscall), syscall, sizeof(syscall)) &&
	    (registers[REG_RDI] == command_fd || registers[REG_RSI] == (greg_t)RDMA_VERBS_IOCTL))
		hits++;
}

static timer_t create_timer(int signal)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal };
	timer_t timer;

	MUST(timer_create(CLOCK_MONOTONIC, &event, &timer));
	return timer;
}

static void set_timer(timer_t timer, int64_t us)
{
	struct itimerspec when = { .it_value = { us / 1000000, us % 1000000 * 1000 } };

	MUST(timer_settime(timer, 0, &when, NULL));
}

/* Creates an object and destroys it. Returns the microseconds that creating took, at least 1. */
static int64_t attempt(const struct kind *kind, struct pair *parents)
{
	int64_t began = now_us(), took;
	void *object;

	*creating = true;
	object = kind->create(parents);
	*creating = false;
	check(object || errno == EINTR, "creating a %s: %m", kind->name);
	took = now_us() - began + 1;
	if (object)
		MUST(kind->destroy(parents, object));
	return took;
}

void interrupt_verbs(char **args)
{
	struct sigaction action = { .sa_sigaction = note_signal, .sa_flags = SA_SIGINFO };
	struct pair parents = open_parents(open_device());
	timer_t timer = create_timer(SIGALRM);
	struct kind kinds[MAX_KINDS];
	int count = list_kinds(parents.device, kinds);
	long wanted = number(args[0]);
	uint64_t seed = 0;

	command_fd = parents.device->context->cmd_fd;
	creating = map_pages(PAGE);
	MUST(sigaction(SIGALRM, &action, NULL));
	for (struct kind *kind = kinds; kind < kinds + count; kind++) {
		int64_t took = 1;
		long attempts = 0;

		for (hits = 0; hits < wanted; attempts++) {
			check(attempts < wanted * ATTEMPTS_PER_HIT, "no signal met a %s", kind->name);
			set_timer(timer, 1 + random_next(&seed) % took);
			took = attempt(kind, &parents);
		}
		set_timer(timer, 0);
		exchange(&parents, seed);
		printf("%s: %ld signals in the kernel, in %ld calls\n", kind->name, hits, attempts);
	}
}

static void create_until_killed(const struct kind *kind, uint64_t random)
{
	struct pair parents = open_parents(open_device());
	timer_t timer = create_timer(SIGKILL);

	start_message(&parents, random);
	attempt(kind, &parents);
	set_timer(timer, 1 + random % attempt(kind, &parents));
	for (;;)
		attempt(kind, &parents);
}

void kill_verbs(char **args)
{
	struct pair bystander = open_parents(open_device());
	struct kind kinds[MAX_KINDS];
	int count = list_kinds(bystander.device, kinds);
	long wanted = number(args[0]);
	uint64_t seed = 0;

	creating = map_shared_pages(PAGE);
	for (struct kind *kind = kinds; kind < kinds + count; kind++) {
		long attempts = 0;

		for (hits = 0; hits < wanted; attempts++) {
			uint64_t random = random_next(&seed);
			pid_t child;
			int status;

			check(attempts < wanted * ATTEMPTS_PER_HIT, "no kill met a %s", kind->name);
			child = spawn();
			if (!child)
				create_until_killed(kind, random);
			check(waitpid(child, &status, 0) == child && status == SIGKILL,
			      "the process failed before it was killed");
			hits += atomic_exchange(creating, false);
			exchange(&bystander, random);
		}
		printf("%s: %ld of %ld processes killed in the verb\n", kind->name, hits, attempts);
	}
}
