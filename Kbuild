# SPDX-License-Identifier: GPL-2.0
#
# One file builds the abstractions and the drivers, because Kbuild cannot order
# crates across directories.

ifdef KBUILD_EXTMOD
# Kconfig does not run for external modules: apply its rules here.
ifneq ($(wildcard $(objtree)/include/config/auto.conf),)
ifdef need-builtin
$(foreach option,RUST INFINIBAND INFINIBAND_USER_ACCESS PCI_MSI,$(if $(CONFIG_$(option)),, \
	$(error This kernel lacks CONFIG_$(option). Enable it and rebuild the kernel)))
$(if $(CONFIG_CFI),$(error The abstractions do not support CONFIG_CFI. Use a kernel without it))
endif
endif

CONFIG_RUST_RDMA ?= m
CONFIG_INFINIBAND_VMWARE_PVRDMA_RUST ?= m
rustflags-$(CONFIG_RUST_RDMA_KUNIT_TEST) += --cfg CONFIG_RUST_RDMA_KUNIT_TEST
endif

subdir-ccflags-y += -I$(src)/include -I$(src)/include/uapi

include $(src)/rust/Makefile.rdma

pvrdma := drivers/infiniband/hw/vmw_pvrdma_rust

obj-$(CONFIG_INFINIBAND_VMWARE_PVRDMA_RUST) += vmw_pvrdma_rust.o
vmw_pvrdma_rust-y := $(pvrdma)/vmw_pvrdma_rust.o
$(obj)/$(pvrdma)/vmw_pvrdma_rust.o: $(obj)/rust/rdma/rdma.o
RUSTFLAGS_$(pvrdma)/vmw_pvrdma_rust.o := $(rdma-crate-flags)

obj-$(CONFIG_RUST_RDMA_TEST_MODULES) += tools/testing/modules/
