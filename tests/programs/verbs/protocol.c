// SPDX-License-Identifier: GPL-2.0
#include <sys/socket.h>

#include "protocol.h"

bool read_all(int fd, void *buffer, size_t size)
{
	return recv(fd, buffer, size, MSG_WAITALL) == (ssize_t)size;
}

bool write_all(int fd, const void *buffer, size_t size)
{
	return send(fd, buffer, size, MSG_NOSIGNAL) == (ssize_t)size;
}
