// SPDX-License-Identifier: GPL-2.0
/* Memory windows, and changes to regions. */
#include "cases.h"

static struct ib_uverbs_rereg_mr_resp keys;

static void windows(int unused)
{
	static const char *const names[] = { [IBV_MW_TYPE_1] = "One", [IBV_MW_TYPE_2] = "Two" };
	struct ib_uverbs_alloc_mw_resp out;

	for (uint8_t type = 0; type <= 3; type++) {
		bool exists = type < ARRAY_SIZE(names) && names[type];

		EQUAL(invoke(CMD(ALLOC_MW), IN(alloc_mw, .pd_handle = pd.handle, .mw_type = type),
			     BYTES(out)), exists ? 0 : EINVAL);
		if (!exists)
			continue;
		reflected("mw %lu pd %u %s;", response.id, pd.id, names[type]);
		EQUAL(out.rkey, response.id << 8);
	}
	REFUSED(EBUSY, destroy(PD, pd, submit));
}

#define REREGISTER(mr, ...) \
	invoke(CMD(REREG_MR), IN(rereg_mr, .mr_handle = (mr).handle, __VA_ARGS__), BYTES(keys))

/* Asks the core, which keeps these apart from the driver. */
static void expect_region(struct object mr, uint32_t wanted_key, uint64_t at, uint64_t size)
{
	uint64_t iova, len;
	uint32_t lkey, rkey;

	MUST(METHOD(MR, QUERY_MR, HANDLE(QUERY_MR_HANDLE, mr.handle),
		    POINTER(QUERY_MR_RESP_LKEY, lkey), POINTER(QUERY_MR_RESP_RKEY, rkey),
		    POINTER(QUERY_MR_RESP_LENGTH, len), POINTER(QUERY_MR_RESP_IOVA, iova)));
	EQUAL(lkey, wanted_key);
	EQUAL(rkey, ~wanted_key);
	EQUAL(iova, at);
	EQUAL(len, size);
}

static void changed_in_place(int unused)
{
	struct object mr = make(MR), other = make(PD);

	MUST(REREGISTER(mr, .flags = IBV_REREG_MR_CHANGE_ACCESS,
			.access_flags = IBV_ACCESS_REMOTE_READ));
	reflected("mr %u pd %u moves false Some(AccessFlags(4));", mr.id, pd.id);
	EQUAL(keys.lkey, mr.id << 8 | 1);
	MUST(REREGISTER(mr, .flags = IBV_REREG_MR_CHANGE_PD, .pd_handle = other.handle));
	reflected("mr %u pd %u moves true None;", mr.id, other.id);
	expect_region(mr, mr.id << 8 | 2, GIB, PAGE);
	REFUSED(EBUSY, destroy(PD, other, submit));
	MUST(destroy(PD, pd, submit));
}

static int replace(struct object mr, void *memory)
{
	return REREGISTER(mr, .flags = IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_ACCESS,
			  .start = (uintptr_t)memory, .length = 3 * PAGE, .hca_va = MIB,
			  .access_flags = IBV_ACCESS_LOCAL_WRITE);
}

static void replaced(int unused)
{
	struct object mr = make(MR);
	void *memory = map_pages(3 * PAGE);
	uint32_t id;

	MUST(replace(mr, memory));
	id = response.id;
	reflected("mr %u pd %u %p+12288 at 0x100000 AccessFlags(1);mr %u drop;", id, pd.id, memory,
		  mr.id);
	EQUAL(keys.lkey, id << 8);
	expect_region(mr, id << 8, MIB, 3 * PAGE);
	EQUAL(pinned_kib(), 12);
	MUST(destroy(MR, mr, submit));
	reflected("mr %u drop;", id);
	EQUAL(pinned_kib(), 0);
}

static void unchanged(int unused)
{
	struct object mr = make(MR);

	REFUSED(EFAULT, replace(mr, NULL));
	reflected("mr %lu drop;", response.id);
	request.flags = FAIL;
	REFUSED(ENOSPC, REREGISTER(mr, .flags = IBV_REREG_MR_CHANGE_ACCESS));
	expect_region(mr, mr.id << 8, GIB, PAGE);
	EQUAL(pinned_kib(), 4);
}

void memory_cases(void)
{
	run_case("memory/windows", windows, 0);
	run_case("memory/changed-in-place", changed_in_place, 0);
	run_case("memory/replaced", replaced, 0);
	run_case("memory/unchanged", unchanged, 0);
}
