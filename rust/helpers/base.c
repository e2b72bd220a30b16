// SPDX-License-Identifier: GPL-2.0

void rust_rdma_helper_ratelimit_init(struct ratelimit_state *rs, int burst)
{
	ratelimit_state_init(rs, DEFAULT_RATELIMIT_INTERVAL, burst);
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

pgprot_t rust_rdma_helper_pgprot_writecombine(pgprot_t prot)
{
	return pgprot_writecombine(prot);
}

void *rust_rdma_helper_alloc_user_pages(size_t size)
{
	return alloc_pages_exact(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
}

int rust_rdma_helper_vm_insert_virt(struct vm_area_struct *vma, unsigned long addr, void *virt)
{
	return vm_insert_page(vma, addr, virt_to_page(virt));
}

dma_addr_t rust_rdma_helper_dma_map_single(struct device *dev, void *ptr, size_t size,
					   enum dma_data_direction dir)
{
	return dma_map_single(dev, ptr, size, dir);
}

int rust_rdma_helper_dma_mapping_error(struct device *dev, dma_addr_t addr)
{
	return dma_mapping_error(dev, addr);
}

void rust_rdma_helper_dma_unmap_single(struct device *dev, dma_addr_t addr, size_t size,
				       enum dma_data_direction dir)
{
	dma_unmap_single(dev, addr, size, dir);
}

void rust_rdma_helper_init_delayed_work(struct delayed_work *work, work_func_t func,
					const char *name, struct lock_class_key *key)
{
	INIT_DELAYED_WORK(work, func);
	lockdep_init_map(&work->work.lockdep_map, name, key, 0);
}

struct workqueue_struct *rust_rdma_helper_alloc_reclaim_workqueue(const char *name)
{
	return alloc_workqueue("%s", WQ_MEM_RECLAIM | WQ_UNBOUND, 0, name);
}

void rust_rdma_helper_queue_delayed_work(struct workqueue_struct *wq, struct delayed_work *work,
					 unsigned long delay)
{
	queue_delayed_work(wq, work, delay);
}

void rust_rdma_helper_mod_delayed_work(struct workqueue_struct *wq, struct delayed_work *work,
				       unsigned long delay)
{
	mod_delayed_work(wq, work, delay);
}

void rust_rdma_helper_timer_setup(struct timer_list *timer, void (*func)(struct timer_list *))
{
	timer_setup(timer, func, 0);
}

void rust_rdma_helper_mod_timer_after(struct timer_list *timer, unsigned long delay)
{
	mod_timer(timer, jiffies + delay);
}

void *rust_rdma_helper_vmalloc_user(unsigned long size)
{
	return vmalloc_user(size);
}
