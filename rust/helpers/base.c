// SPDX-License-Identifier: GPL-2.0

void rust_rdma_helper_ratelimit_default_init(struct ratelimit_state *rs)
{
	ratelimit_default_init(rs);
}

int rust_rdma_helper_dma_coerce_mask_and_coherent(struct device *dev, u64 mask)
{
	return dma_coerce_mask_and_coherent(dev, mask);
}

int rust_rdma_helper_pci_domain_nr(struct pci_bus *bus)
{
	return pci_domain_nr(bus);
}

unsigned long rust_rdma_helper_pci_resource_flags(struct pci_dev *pdev, int bar)
{
	return pci_resource_flags(pdev, bar);
}

pgprot_t rust_rdma_helper_pgprot_noncached(pgprot_t prot)
{
	return pgprot_noncached(prot);
}

pgprot_t rust_rdma_helper_vma_page_prot(const struct vm_area_struct *vma)
{
	return vma->vm_page_prot;
}

void rust_rdma_helper_device_attr_init(struct device_attribute *attr, const char *name,
				       ssize_t (*show)(struct device *dev,
						       struct device_attribute *attr,
						       char *buf))
{
	*attr = (struct device_attribute){
		.attr = { .name = name, .mode = 0444 },
		.show = show,
	};
	sysfs_attr_init(&attr->attr);
}

void rust_rdma_helper_attribute_group_init(struct attribute_group *group,
					   struct attribute **attrs)
{
	*group = (struct attribute_group){ .attrs = attrs };
}
