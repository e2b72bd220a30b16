// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "runner.h"
#include "udmabuf.h"

#define UDMABUF	"/dev/udmabuf"

int create_dma_buf(size_t size, uint8_t **pages)
{
	int exporter = open(UDMABUF, O_RDWR), file = memfd_create("pages", MFD_ALLOW_SEALING), fd;
	struct udmabuf_create request = { .memfd = file, .size = size };

	check(exporter >= 0 && !ftruncate(file, size) && !fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK),
	      "cannot make the pages: %m");
	*pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	check(*pages != MAP_FAILED, "mmap: %m");
	fd = ioctl(exporter, UDMABUF_CREATE, &request);
	check(fd >= 0, "cannot make a dma-buf: %m");
	close(file);
	close(exporter);
	return fd;
}

long dma_buf_references(int fd)
{
	char path[40];

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", fd);
	return sum_in_file(path, "count:");
}

void run_with_udmabuf(const char *name, void (*body)(int variant))
{
	if (access(UDMABUF, F_OK))
		skip_case(name, "the kernel lacks CONFIG_UDMABUF, so nothing makes a dma-buf");
	else
		run_case(name, body, 0);
}
