// SPDX-License-Identifier: GPL-2.0
/* Commits one fault on loading, to prove that a debugging kernel catches its kind. */
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/slab.h>
#include <linux/spinlock.h>

static char *fault = "";
module_param(fault, charp, 0);
MODULE_PARM_DESC(fault, "use-after-free, leak, sleep-in-atomic or mistyped-call");

static noinline void canary_use_after_free(void)
{
	int *object = kzalloc_obj(*object);

	if (!object)
		return;
	kfree(object);
	OPTIMIZER_HIDE_VAR(object);
	pr_info("read %d from a freed object\n", READ_ONCE(*object));
}

static noinline void canary_leak(void)
{
	/* Several, as a stale copy of a pointer on a stack hides its object. */
	for (int i = 0; i < 8; i++) {
		void *object = kzalloc(1000, GFP_KERNEL);

		OPTIMIZER_HIDE_VAR(object);
		barrier_data(object);
	}
}

static noinline void canary_sleep_in_atomic(void)
{
	static DEFINE_SPINLOCK(lock);
	static DEFINE_MUTEX(mutex);

	guard(spinlock)(&lock);
	guard(mutex)(&mutex);
}

static void canary_callee(int number)
{
	pr_info("called with %d\n", number);
}

static noinline void canary_mistyped_call(void)
{
	void (*function)(long number) = (void *)canary_callee;

	OPTIMIZER_HIDE_VAR(function);
	function(1);
}

static int __init canary_init(void)
{
	if (!strcmp(fault, "use-after-free"))
		canary_use_after_free();
	else if (!strcmp(fault, "leak"))
		canary_leak();
	else if (!strcmp(fault, "sleep-in-atomic"))
		canary_sleep_in_atomic();
	else if (!strcmp(fault, "mistyped-call"))
		canary_mistyped_call();
	else
		return -EINVAL;
	return 0;
}
module_init(canary_init);

MODULE_DESCRIPTION("Deliberate faults for the debug kernel to catch");
MODULE_LICENSE("GPL");
