# SPDX-License-Identifier: GPL-2.0
# make O=DIR builds DIR/workload.

CFLAGS := -O2 -g -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Werror -I../stress

$(O)/workload: $(wildcard *.c *.h ../stress/base.*) Makefile
	mkdir -p $(O)
	$(CC) $(CFLAGS) -o $@.$$$$ $(filter %.c,$^) -libverbs -lefa -pthread && mv $@.$$$$ $@
