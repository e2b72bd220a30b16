// SPDX-License-Identifier: GPL-2.0
/*
 * Stands in for a NIC's driver. It borrows the PCI function of the emulated
 * PVRDMA device, and offers the auxiliary devices that rdma_auxiliary serves.
 */

#include <linux/auxiliary_bus.h>
#include <linux/dma-mapping.h>
#include <linux/module.h>
#include <linux/pci.h>

static int parent_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	int err = dma_set_mask_and_coherent(&pdev->dev, DMA_BIT_MASK(64));

	if (err)
		return err;
	if (!devm_auxiliary_device_create(&pdev->dev, "tidy", NULL) ||
	    !devm_auxiliary_device_create(&pdev->dev, "leaky", NULL))
		return -ENOMEM;
	return 0;
}

static const struct pci_device_id parent_ids[] = {
	{ PCI_VDEVICE(VMWARE, 0x0820) },
	{}
};

static struct pci_driver parent_driver = {
	.name = KBUILD_MODNAME,
	.id_table = parent_ids,
	.probe = parent_probe,
};
module_pci_driver(parent_driver);

MODULE_DESCRIPTION("Offers auxiliary devices to rdma_auxiliary");
MODULE_LICENSE("GPL");
