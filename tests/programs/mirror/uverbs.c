// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/ioctl.h>

#include "uverbs.h"

#define FORMAT(buffer, format) do {				\
	va_list arguments;					\
								\
	va_start(arguments, format);				\
	vsnprintf(buffer, sizeof(buffer), format, arguments);	\
	va_end(arguments);					\
} while (0)

const char *device_name;
int device_fd, async_fd;
struct request request;
struct response response;

const char *in_sysfs(const char *file)
{
	static char path[256];

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s/%s", device_name, file);
	return path;
}

void open_device_file(void)
{
	char path[64];
	glob_t found;

	MUST(glob(in_sysfs("device/infiniband_verbs/uverbs*"), 0, NULL, &found));
	snprintf(path, sizeof(path), "/dev/infiniband%s", strrchr(found.gl_pathv[0], '/'));
	globfree(&found);
	device_fd = open(path, O_RDWR | O_CLOEXEC);
	check(device_fd >= 0, "%s: %m", path);
}

void open_device(void)
{
	struct ib_uverbs_get_context_resp context;

	open_device_file();
	MUST(submit(CMD(GET_CONTEXT), IN(get_context), BYTES(context)));
	async_fd = context.async_fd;
}

int submit(uint32_t command, struct bytes in, struct bytes out)
{
	struct ib_uverbs_cmd_hdr header = { command, (sizeof(header) + in.size) / 4, out.size / 4 };
	uint8_t message[sizeof(header) + in.size];
	uint64_t address = (uintptr_t)out.start;

	memcpy(message, &header, sizeof(header));
	memcpy(message + sizeof(header), in.start, in.size);
	/* A command that has a response begins with its address. */
	if (address)
		memcpy(message + sizeof(header), &address, sizeof(address));
	return write(device_fd, message, sizeof(message)) < 0 ? errno : 0;
}

int call_method(uint16_t object, uint16_t method, struct ib_uverbs_attr *attrs, size_t count)
{
	size_t size = count * sizeof(*attrs);
	struct ib_uverbs_ioctl_hdr *header = CREATE(malloc(sizeof(*header) + size));
	int error;

	*header = (struct ib_uverbs_ioctl_hdr){
		.length = sizeof(*header) + size,
		.object_id = object,
		.method_id = method,
		.num_attrs = count,
	};
	memcpy(header->attrs, attrs, size);
	error = ioctl(device_fd, RDMA_VERBS_IOCTL, header) ? errno : 0;
	memcpy(attrs, header->attrs, size);
	free(header);
	return error;
}

/* Input that fits takes the place of its address. */
static uint64_t pointer_or_bytes(struct bytes in)
{
	uint64_t bytes = 0;

	if (in.size > sizeof(bytes))
		return (uintptr_t)in.start;
	memcpy(&bytes, in.start, in.size);
	return bytes;
}

int invoke(uint32_t command, struct bytes in, struct bytes out)
{
	struct request sent = request;

	request = (struct request){};
	response = (struct response){};
	return METHOD(DEVICE, INVOKE_WRITE, VALUE(WRITE_CMD, command),
		      ATTR(UVERBS_ATTR_CORE_IN, in.size, pointer_or_bytes(in)),
		      ATTR(UVERBS_ATTR_CORE_OUT, out.size, out.start),
		      POINTER(UHW_IN, sent), POINTER(UHW_OUT, response));
}

const char *read_journal(void)
{
	static char text[JOURNAL_SIZE];
	struct ib_uverbs_ex_query_device_resp device;

	MUST(METHOD(DEVICE, INVOKE_WRITE, VALUE(WRITE_CMD, EX_CMD(QUERY_DEVICE)),
		    VALUE(CORE_IN, 0), POINTER(CORE_OUT, device), POINTER(UHW_OUT, text)));
	for (char *end = text; (end = strchr(end, '\n'));)
		*end = ';';
	return text;
}

void reflected(const char *format, ...)
{
	const char *found = read_journal();
	char wanted[JOURNAL_SIZE];

	FORMAT(wanted, format);
	check(!strcmp(found, wanted), "the driver noted '%.180s', not '%.180s'", found, wanted);
}

void expect_equal(uint64_t found, uint64_t wanted, const char *what)
{
	check(found == wanted, "%.300s is %lu, not %lu", what, found, wanted);
}

static bool becomes_readable(int fd, int milliseconds)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, milliseconds) == 1;
}

bool is_readable(int fd)
{
	return becomes_readable(fd, 0);
}

void read_event(int fd, struct bytes event)
{
	check(becomes_readable(fd, PATIENCE_US / 1000), "no event came");
	EQUAL(read(fd, event.start, event.size), event.size);
}

void expect_async_event(enum ibv_event_type type, uint64_t element)
{
	struct ib_uverbs_async_event_desc event;

	read_event(async_fd, BYTES(event));
	EQUAL(event.event_type, type);
	EQUAL(event.element, element);
}

const char *shell(const char *format, ...)
{
	static char output[4096];
	char command[256];
	FILE *pipe;

	FORMAT(command, format);
	pipe = CREATE(popen(command, "r"));
	output[fread(output, 1, sizeof(output) - 1, pipe)] = '\0';
	check(!pclose(pipe), "'%s' failed", command);
	return output;
}

void contains(const char *text, const char *format, ...)
{
	char wanted[128];

	FORMAT(wanted, format);
	check(strstr(text, wanted), "'%s' is not in '%.240s'", wanted, text);
}
