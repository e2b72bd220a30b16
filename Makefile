# SPDX-License-Identifier: GPL-2.0
# The entry points. Kbuild describes the modules, and scripts/ and tools/ do the work.

KDIR ?= /lib/modules/$(shell uname -r)/build
PREFIX ?= /usr/local
# Recipes read these from the environment, where no character in them is special.
export KDIR PREFIX DESTDIR PACKAGES SUITE CASE

launch := tools/rdma-vm/launch
pytest := scripts/pytest --quiet --suite="$$SUITE" --case="$$CASE"
side_by_side := --numprocesses=logical --dist=loadgroup -rfEs
kbuild := M="$$(pwd -P)" MO="$$(pwd -P)/build/modules"

.PHONY: help run check test soak distcheck bench lint fmt docs rust-analyzer
.PHONY: install uninstall dist wheel bundle deb modules modules_install clean

help:
	@sed -n 's/^## \{0,1\}//p' Makefile

## Trying and testing
##   run              Boot a guest, load the Rust driver and move data over RDMA
run:
	@scripts/rdma-vm --driver none --share . --timeout 300 -- tools/rdma-vm/demo </dev/null

##   check            Run the linters and the quick tests; takes SUITE and CASE
check:
	@$(pytest) --tier=check $(side_by_side)

##   test             Run the linters and the tests; SUITE=rust CASE=rc/send picks some
test:
	@[ -n "$$SUITE" ] || scripts/setup
	@$(pytest) --tier=test $(side_by_side)

##   soak             Run the long tests, and those with time limits; takes SUITE and CASE
soak:
	@[ -n "$$SUITE" ] || scripts/setup
	@$(pytest) --tier=soak -rfEsP

##   distcheck        Test installing, the bundle, DKMS and grafting; takes SUITE and CASE
distcheck:
	@$(pytest) --tier=dist $(side_by_side)

##   bench            Measure the drivers and devices beside their peers
bench:
	@tests/bench

##
## Developing
##   lint             Run the linters
lint:
	@scripts/lint

##   fmt              Format the Rust and Python code
fmt:
	@scripts/lint --fix rustfmt ruff

##   docs             Build the manual and the API's reference in build/docs
docs:
	@$(launch) dev.docs

##   rust-analyzer    Write rust-project.json, which describes the kernel code to an editor
rust-analyzer:
	@$(launch) dev.rust_analyzer

##   clean            Remove build/, and keep the cache of kernels and tools
clean:
	rm -rf build rust-project.json

##
## Using it elsewhere
##   install          Install the tools and the provider in PREFIX (/usr/local), under DESTDIR
install:
	@$(launch) dev.install

##   uninstall        Remove them again
uninstall:
	@$(launch) dev.install --undo

##   dist             Archive the source of the last commit in build/
dist:
	@$(launch) dev.dist

##   wheel            Build the Python package rdma_vm, with its pytest plugin, in build/
wheel:
	@$(launch) dev.wheel

##   bundle           Archive rdma-vm with all it needs in build/; PACKAGES='A B' adds those
bundle:
	@$(launch) dev.bundle

##   deb              Build Debian packages of the drivers, the provider and the tools in build/deb
deb:
	@$(launch) dev.deb

##   modules          Build the modules for the kernel in KDIR, with the host's compilers
modules:
	@scripts/check-kdir "$$KDIR" "$$(pwd -P)"
	@if [ ! -f "$$KDIR/rust/libkernel.rmeta" ]; then \
		scripts/prepare-kdir "$$KDIR" build/kdir && KDIR=build/kdir; \
	fi && $(MAKE) -C "$$KDIR" $(kbuild) modules

##   modules_install  Build them, and install them among that kernel's modules, with a udev rule
# Under sudo a build would miss the user's compilers, and leave files that only root can remove.
modules_install: $(if $(and $(SUDO_USER),$(wildcard build/modules/modules.order)),,modules)
	$(MAKE) -C "$$KDIR" $(kbuild) modules_install
# Kbuild skips this without a System.map, which Debian's headers lack.
	[ -r "$$KDIR/System.map" ] || PATH="$$PATH:/usr/sbin" depmod -b "$${INSTALL_MOD_PATH:-/}" \
		"$$(cat "$$KDIR/include/config/kernel.release")"
	scripts/udev-rule install "$$INSTALL_MOD_PATH"
