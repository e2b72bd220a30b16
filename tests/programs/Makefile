# SPDX-License-Identifier: GPL-2.0
# make O=DIR builds the test programs into DIR.

ifndef O
$(error O must name the directory to build into)
endif

CFLAGS := -O2 -g -std=gnu11 -D_GNU_SOURCE -pthread -Ilib -Ishared
CFLAGS += -Wall -Wextra -Wno-unused-parameter -Werror

# The first use all of the library, and the second only its base.
VERBS_USERS := $(addprefix $(O)/,verbs-test provider-test efa-test verbs-stress workload)
VERBS_USERS += $(addprefix $(O)/,misuse puppet)
CONSUMERS := $(addprefix $(O)/,disk-test rds-test 9p-relay)

all: $(VERBS_USERS) $(CONSUMERS) $(O)/mirror-test ud-server
.PHONY: all ud-server

$(O)/verbs-test: $(wildcard verbs/*.[ch])
$(O)/provider-test: $(wildcard provider/*.[ch] shared/*.[ch])
$(O)/efa-test: $(wildcard efa/*.[ch] shared/runner.[ch] shared/udmabuf.[ch])
$(O)/verbs-stress: $(wildcard stress/*.[ch] shared/pair.[ch] shared/rings.[ch])
$(O)/misuse: misuse/misuse.c $(wildcard shared/pair.[ch])
# The tests look for its functions in stacks.
$(O)/misuse: CFLAGS += -fno-optimize-sibling-calls
$(O)/puppet: misuse/puppet.c
$(O)/workload: $(wildcard workload/*.[ch])
$(VERBS_USERS): $(wildcard lib/*.[ch])
$(VERBS_USERS): LDLIBS := -lefa -libverbs
$(O)/verbs-test: LDLIBS += -lrdmacm
# The others must not link with it, or they would never get the stock provider.
$(O)/provider-test: LDLIBS += -lpvrdma

$(CONSUMERS): $(O)/%: consumers/%.c lib/base.c lib/base.h
$(O)/9p-relay: LDLIBS := -lrdmacm -libverbs

$(O)/mirror-test: $(wildcard mirror/*.[ch]) lib/base.c lib/base.h

UD_SERVER := $(abspath ../../samples/ud_server)

ud-server:
	mkdir -p $(O)
	$(MAKE) -C $(O) -f $(UD_SERVER)/Makefile VPATH=$(UD_SERVER) CFLAGS='-O2 -Wall -Wextra -Werror'

# A guest may be running the old program, so the new one takes its place by a rename.
$(VERBS_USERS) $(CONSUMERS) $(O)/mirror-test: Makefile
	mkdir -p $(O)
	$(CC) $(CFLAGS) -o $@.$$$$ $(filter %.c,$^) $(LDLIBS) && mv $@.$$$$ $@
