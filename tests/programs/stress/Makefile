# SPDX-License-Identifier: GPL-2.0
# make O=DIR builds DIR/verbs-stress.

CFLAGS := -O2 -g -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Wno-unused-parameter -Werror -pthread

$(O)/verbs-stress: $(wildcard *.c *.h) Makefile
	mkdir -p $(O)
	$(CC) $(CFLAGS) -o $@.$$$$ $(filter %.c,$^) -libverbs && mv $@.$$$$ $@
