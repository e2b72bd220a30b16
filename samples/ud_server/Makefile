# SPDX-License-Identifier: GPL-2.0

CFLAGS ?= -O2 -Wall -Wextra
LDLIBS := -libverbs

all: ud_server ud_client

ud_server: LDLIBS += -lpvrdma
ud_server: ud_server.o endpoint.o
ud_client: ud_client.o endpoint.o
ud_server.o ud_client.o endpoint.o: endpoint.h

clean:
	$(RM) ud_server ud_client *.o

.PHONY: all clean
