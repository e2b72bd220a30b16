# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# What keeps processes from each other, and the device from memory that is not mapped for it.

# The key of the PD that the core's management datagrams use.
kernel_key() {
	local key
	key=$(rdma resource show pd | grep -oP 'local_dma_lkey \K0x[0-9a-f]+(?=.*\[ib_core\])')
	verbs-stress kernel-key "$key"
}

group_isolation() {
	check isolation/keys verbs-stress foreign-keys
	check isolation/kernel-key kernel_key
	check isolation/queues verbs-stress foreign-queues
	check isolation/doorbells verbs-stress foreign-doorbells
	check isolation/scribbling tidily measured scribbling scribble "$(sized 16 200)"
}

# "DMA-FQ" would be the lazy mode.
is_behind_strict_iommu() {
	locate_device
	equal "$(<"$function_path/iommu_group/type")" DMA
}

# For --iommu, with which rdma-vm fails the run if the device meets an address that is not mapped.
group_iommu() {
	check iommu/strict is_behind_strict_iommu
	check iommu/deregistration verbs-stress deregister 8
}

group_unmapped_dma() {
	kunit unmapped run_consumer unmapped
}
