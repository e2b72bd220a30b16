# SPDX-License-Identifier: GPL-2.0
# make O=DIR builds DIR/disk-test, DIR/rds-test and DIR/9p-relay.

CFLAGS := -O2 -g -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Werror -I../stress

all: $(O)/disk-test $(O)/rds-test $(O)/9p-relay

$(O)/9p-relay: LDLIBS := -lrdmacm -libverbs -pthread

$(O)/%: %.c $(wildcard ../stress/base.*) Makefile
	mkdir -p $(O)
	$(CC) $(CFLAGS) -o $@.$$$$ $(filter %.c,$^) $(LDLIBS) && mv $@.$$$$ $@
