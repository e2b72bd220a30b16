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
CONFIG_INFINIBAND_EFA_RUST ?= m
CONFIG_INFINIBAND_VMWARE_PVRDMA_RUST ?= m
rustflags-$(CONFIG_RUST_RDMA_KUNIT_TEST) += --cfg CONFIG_RUST_RDMA_KUNIT_TEST
endif

subdir-ccflags-y += -I$(src)/include -I$(src)/include/uapi

include $(src)/rust/Makefile.rdma

# $(1) names the module, its directory and its crate. $(2) is the value of its option.
define rdma-driver
obj-$(2) += $(1).o
$(1)-y := drivers/infiniband/hw/$(1)/$(1).o
$(obj)/drivers/infiniband/hw/$(1)/$(1).o: $(obj)/rust/rdma/rdma.o
RUSTFLAGS_drivers/infiniband/hw/$(1)/$(1).o := $(rdma-crate-flags)
endef

$(eval $(call rdma-driver,efa_rust,$(CONFIG_INFINIBAND_EFA_RUST)))
$(eval $(call rdma-driver,vmw_pvrdma_rust,$(CONFIG_INFINIBAND_VMWARE_PVRDMA_RUST)))

obj-$(CONFIG_RUST_RDMA_TEST_MODULES) += tools/testing/modules/
