# SPDX-License-Identifier: GPL-2.0
# make O=DIR builds DIR/efa-test.

CFLAGS := -O2 -g -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Wno-unused-parameter -Werror -I../stress

$(O)/efa-test: $(wildcard *.c *.h ../stress/base.*) Makefile
	mkdir -p $(O)
	$(CC) $(CFLAGS) -o $@.$$$$ $(filter %.c,$^) -lefa -libverbs && mv $@.$$$$ $@
