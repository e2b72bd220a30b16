# SPDX-License-Identifier: GPL-2.0
# The entry points. Kbuild describes the modules, and scripts/ does the work.

KDIR ?= /lib/modules/$(shell uname -r)/build
export KDIR

.PHONY: run test soak bench modules clean

run:
	@scripts/rdma-vm --driver none --share . --timeout 300 -- tools/rdma-vm/demo </dev/null

test:
	@scripts/setup
	@tools/testing/run

soak:
	@scripts/setup
	@tools/testing/run --soak

bench:
	@tools/testing/bench

modules:
	@scripts/check-kdir "$$KDIR" "$$(pwd -P)"
	$(MAKE) -C "$$KDIR" M="$$(pwd -P)" MO="$$(pwd -P)/build/modules" modules

clean:
	rm -rf build
