/* SPDX-License-Identifier: GPL-2.0 */
/* Commands to the device file, and the driver's journal. A command returns 0 or an errno. */
#ifndef UVERBS_H
#define UVERBS_H

/* Before libibverbs, which has an older copy of it. */
#include <rdma/ib_user_ioctl_verbs.h>

#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "abi.h"
#include "base.h"

extern const char *device_name;
extern int device_fd, async_fd;

/* The driver data of the next invoke(), which clears it, and the response to the last. */
extern struct request request;
extern struct response response;

/* Both leave an earlier file open. The second also creates a context. */
void open_device_file(void);
void open_device(void);
/* Returns the path of a file in the device's directory, until the next call. */
const char *in_sysfs(const char *file);

#define CMD(name)	IB_USER_VERBS_CMD_##name
#define EX_CMD(name)	(IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##name)

struct bytes {
	void *start;
	size_t size;
};

#define BYTES(object)	((struct bytes){ &(object), sizeof(object) })
#define IN(type, ...)	BYTES(((struct ib_uverbs_##type){ __VA_ARGS__ }))
#define NO_OUT		((struct bytes){})

/* A command through write(), without driver data. */
int submit(uint32_t command, struct bytes in, struct bytes out);
/* The same through an ioctl, with driver data. */
int invoke(uint32_t command, struct bytes in, struct bytes out);

#define ATTR(id, size, value)	{ .attr_id = id, .len = size, .data = (uintptr_t)(value) }
#define HANDLE(id, handle)	ATTR(UVERBS_ATTR_##id, 0, handle)
#define VALUE(id, value)	ATTR(UVERBS_ATTR_##id, sizeof(uint64_t), value)
#define VALUE32(id, value)	ATTR(UVERBS_ATTR_##id, sizeof(uint32_t), value)
/* For output, or for input of more than eight bytes. */
#define POINTER(id, object)	ATTR(UVERBS_ATTR_##id, sizeof(object), &(object))

/* The kernel leaves the handle of a new object in its attribute. */
int call_method(uint16_t object, uint16_t method, struct ib_uverbs_attr *attrs, size_t count);

#define METHOD(object, method, ...) ({							\
	struct ib_uverbs_attr attrs[] = { __VA_ARGS__ };				\
											\
	call_method(UVERBS_OBJECT_##object, UVERBS_METHOD_##method, attrs, ARRAY_SIZE(attrs)); \
})

/* Returns what the driver has noted since the last call, with ';' after each line. */
const char *read_journal(void);
/* Fails unless that is exactly this. */
[[gnu::format(printf, 1, 2)]] void reflected(const char *format, ...);

void expect_equal(uint64_t found, uint64_t wanted, const char *what);

#define EQUAL(found, wanted)	expect_equal(found, wanted, #found)
#define REFUSED(error, ...)	expect_equal(__VA_ARGS__, error, #__VA_ARGS__)

bool is_readable(int fd);
/* Waits for an event, and reads it. */
void read_event(int fd, struct bytes event);
void expect_async_event(enum ibv_event_type type, uint64_t element);

/* Returns what a shell command prints, until the next call. The command must succeed. */
[[gnu::format(printf, 1, 2)]] const char *shell(const char *format, ...);
[[gnu::format(printf, 2, 3)]] void contains(const char *text, const char *format, ...);

#endif
