// SPDX-License-Identifier: GPL-2.0
/* Sets of counters for queue pairs, and completion counters. */
#include "cases.h"

static struct object initialised_qp(uint8_t port)
{
	struct object qp = make(QP);

	MUST(init_qp(qp, port));
	return qp;
}

/* Returns the driver's number for the set that @qp has just joined. */
static uint32_t set_of(struct object qp)
{
	const char *journal = read_journal(), *line = strstr(journal, "set ");
	uint32_t set, member;

	check(line && sscanf(line, "set %u bind %u;", &set, &member) == 2 && member == qp.id,
	      "the driver noted '%.300s'", journal);
	return set;
}

static const char *show_sets(void)
{
	return shell("rdma statistic qp show link %s/1", device_name);
}

/* Returns the core's number for the set whose only member is @qp. */
static uint32_t number_of(const char *sets, struct object qp)
{
	for (const char *at = sets; (at = strstr(at, "cntn ")); at++) {
		uint32_t number, member;

		if (sscanf(at, "cntn %u %*[^<]<%u>", &number, &member) == 2 && member == qp.id)
			return number;
	}
	fail("no set has %u in '%.300s'", qp.id, sets);
}

static void manual_sets(int unused)
{
	struct object first = initialised_qp(1), second = initialised_qp(1);
	uint32_t first_set, second_set, first_number, second_number;
	const char *sets;

	shell("rdma statistic qp bind link %s/1 lqpn %u", device_name, first.id);
	first_set = set_of(first);
	shell("rdma statistic qp bind link %s/1 lqpn %u", device_name, second.id);
	second_set = set_of(second);
	sets = show_sets();
	first_number = number_of(sets, first);
	second_number = number_of(sets, second);

	shell("rdma statistic qp unbind link %s/1 cntn %u lqpn %u", device_name, first_number,
	      first.id);
	reflected("set %u unbind %u;set %u drop;", first_set, first.id, first_set);
	shell("rdma statistic qp bind link %s/1 lqpn %u cntn %u", device_name, first.id,
	      second_number);
	EQUAL(set_of(first), second_set);
	sets = show_sets();
	contains(sets, "on_port 1 ");
	contains(sets, "members 2 ");
	MUST(destroy(QP, first, submit));
	reflected("set %u unbind %u;qp %u drop;", second_set, first.id, first.id);
}

static void automatic_sets(int unused)
{
	uint32_t first_set, second_set;

	shell("rdma statistic qp set link %s/1 auto type on", device_name);
	first_set = set_of(initialised_qp(1));
	second_set = set_of(initialised_qp(1));
	shell("rdma statistic qp set link %s/1 auto off", device_name);
	EQUAL(second_set, first_set);
}

static void refused_set(int unused)
{
	struct object qp = initialised_qp(2);

	read_journal();
	shell("! rdma statistic qp bind link %s/2 lqpn %u 2>&1", device_name, qp.id);
	reflected("set %u drop;", qp.id + 1);
	EQUAL(sum_in_file(in_sysfs("ports/2/hw_counters/on_port"), ""), 2);
}

static void comp_counter_limits(int unused)
{
	uint32_t counters, events;
	uint64_t value;

	MUST(METHOD(DEVICE, QUERY_COMP_CNTR_CAPS,
		    POINTER(QUERY_COMP_CNTR_CAPS_MAX_COUNTERS, counters),
		    POINTER(QUERY_COMP_CNTR_CAPS_MAX_VALUE, value),
		    POINTER(QUERY_COMP_CNTR_CAPS_SUPPORTED_QP_ATTACH_OPS, events)));
	EQUAL(counters, 17);
	EQUAL(value, UINT64_MAX);
	EQUAL(events, IB_UVERBS_QP_ATTACH_COMP_CNTR_OP_SEND |
	      IB_UVERBS_QP_ATTACH_COMP_CNTR_OP_REMOTE_RDMA_WRITE);
}

static int modify(struct object counter, int entry, int operation, uint64_t value)
{
	return METHOD(COMP_CNTR, COMP_CNTR_MODIFY, HANDLE(MODIFY_COMP_CNTR_HANDLE, counter.handle),
		      VALUE(MODIFY_COMP_CNTR_ENTRY, entry), VALUE(MODIFY_COMP_CNTR_OP, operation),
		      VALUE(MODIFY_COMP_CNTR_VALUE, value));
}

static int read_value(struct object counter, int entry, uint64_t *value)
{
	return METHOD(COMP_CNTR, COMP_CNTR_READ, HANDLE(READ_COMP_CNTR_HANDLE, counter.handle),
		      VALUE(READ_COMP_CNTR_ENTRY, entry),
		      POINTER(READ_COMP_CNTR_RESP_VALUE, *value));
}

static void comp_counter_values(int unused)
{
	const int good = IB_UVERBS_COMP_CNTR_ENTRY_COMP, bad = IB_UVERBS_COMP_CNTR_ENTRY_ERR;
	const int set = IB_UVERBS_COMP_CNTR_MODIFY_OP_SET, add = IB_UVERBS_COMP_CNTR_MODIFY_OP_INC;
	struct object counter = create_comp_counter();
	uint64_t value;

	MUST(modify(counter, good, set, 1ULL << 40));
	MUST(modify(counter, bad, add, 3));
	REFUSED(EINVAL, modify(counter, 2, set, 0));
	REFUSED(EINVAL, modify(counter, good, 2, 0));
	reflected("counter %u Successes Set(1099511627776);counter %u Failures Add(3);", counter.id,
		  counter.id);
	MUST(read_value(counter, good, &value));
	EQUAL(value, 1ULL << 40);
	MUST(read_value(counter, bad, &value));
	EQUAL(value, 3);
	REFUSED(EINVAL, read_value(counter, 2, &value));
}

static int destroy_comp_counter(struct object counter)
{
	return METHOD(COMP_CNTR, COMP_CNTR_DESTROY,
		      HANDLE(DESTROY_COMP_CNTR_HANDLE, counter.handle));
}

static void comp_counter_attachment(int unused)
{
	struct object qp = make(QP), counter = create_comp_counter();

	MUST(attach_comp_counter(counter, qp, IB_UVERBS_QP_ATTACH_COMP_CNTR_OP_REMOTE_RDMA_WRITE));
	REFUSED(EINVAL, attach_comp_counter(counter, qp, 1 << 6));
	REFUSED(EBUSY, destroy_comp_counter(counter));
	MUST(destroy(QP, qp, submit));
	MUST(destroy_comp_counter(counter));
	reflected("counter %u attach %u Events(32);qp %u drop;counter %u drop;", counter.id, qp.id,
		  qp.id, counter.id);
}

void counter_cases(void)
{
	run_case("comp-counter/limits", comp_counter_limits, 0);
	run_case("comp-counter/values", comp_counter_values, 0);
	run_case("comp-counter/attachment", comp_counter_attachment, 0);
	/* Starting the tool is slow, and RoCE changes nothing here. */
	if (is_roce())
		return;
	run_case("qp-counter/manual", manual_sets, 0);
	run_case("qp-counter/automatic", automatic_sets, 0);
	run_case("qp-counter/refused", refused_set, 0);
}
