# SPDX-License-Identifier: GPL-2.0
#
# The build outside a kernel tree. scripts/graft puts the same rules inside one.

ifdef KBUILD_EXTMOD
# Kconfig does not run for external modules: apply its rules here.
ifneq ($(wildcard $(objtree)/include/config/auto.conf),)
ifdef need-builtin
$(foreach option,RUST SMP INFINIBAND INFINIBAND_USER_ACCESS PCI_MSI,$(if $(CONFIG_$(option)),, \
	$(error This kernel lacks CONFIG_$(option). Enable it and rebuild the kernel)))
endif
endif

CONFIG_RUST_RDMA ?= m
CONFIG_INFINIBAND_EFA_RUST ?= m
CONFIG_INFINIBAND_VMWARE_PVRDMA_RUST ?= m
rustflags-$(CONFIG_RUST_RDMA_KUNIT_TEST) += --cfg CONFIG_RUST_RDMA_KUNIT_TEST
endif

subdir-ccflags-y += -I$(src)/include -I$(src)/include/uapi

rdma-hw := drivers/infiniband/hw
include $(src)/rust/Makefile.rdma

obj-$(CONFIG_RUST_RDMA_TEST_MODULES) += tests/modules/
