// SPDX-License-Identifier: GPL-2.0

struct ib_device *rust_rdma_helper_ib_alloc_device_sized(size_t size)
{
	return _ib_alloc_device(size, &init_net);
}

struct device *rust_rdma_helper_ib_device_dev(struct ib_device *device)
{
	return &device->dev;
}

bool rust_rdma_helper_ib_device_try_get(struct ib_device *device)
{
	return ib_device_try_get(device);
}

bool rust_rdma_helper_rdma_is_port_valid(const struct ib_device *device, u32 port)
{
	return rdma_is_port_valid(device, port);
}

enum ib_port_state rust_rdma_helper_ib_get_curr_port_state(struct net_device *dev)
{
	return ib_get_curr_port_state(dev);
}

enum ib_mtu rust_rdma_helper_iboe_get_mtu(int mtu)
{
	return iboe_get_mtu(mtu);
}

struct ib_udata *rust_rdma_helper_uverbs_driver_udata(struct uverbs_attr_bundle *attrs)
{
	return &attrs->driver_udata;
}

bool rust_rdma_helper_ib_udata_has_attr(struct ib_udata *udata, unsigned int id)
{
	return uverbs_attr_is_valid(rdma_udata_to_uverbs_attr_bundle(udata), id);
}

struct ib_ucontext *rust_rdma_helper_rdma_udata_to_ucontext(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata)->context;
}

int rust_rdma_helper_ib_copy_from_udata(void *dest, struct ib_udata *udata, size_t len)
{
	return ib_copy_from_udata(dest, udata, len);
}

int rust_rdma_helper_ib_no_udata_io(struct ib_udata *udata)
{
	return ib_no_udata_io(udata);
}

struct ib_umem *rust_rdma_helper_ib_umem_get_va(struct ib_device *device, unsigned long addr,
						size_t size, int access)
{
	return ib_umem_get_va(device, addr, size, access);
}

void rust_rdma_helper_rdma_umem_block_iter_start(struct ib_block_iter *biter,
						 struct ib_umem *umem, unsigned long pgsz)
{
	__rdma_umem_block_iter_start(biter, umem, pgsz);
}

void *rust_rdma_helper_uverbs_attr_get_obj(const struct uverbs_attr_bundle *attrs, u16 idx)
{
	return uverbs_attr_get_obj(attrs, idx);
}

struct ib_umem *rust_rdma_helper_ib_umem_get_dmabuf(struct ib_device *device, unsigned long offset,
						    size_t size, int fd, int access)
{
	struct ib_umem_dmabuf *dmabuf = ib_umem_dmabuf_get_pinned(device, offset, size, fd, access);

	return IS_ERR(dmabuf) ? ERR_CAST(dmabuf) : &dmabuf->umem;
}

/* The core reports a type that is taken only by leaving the operations off its list. */
bool rust_rdma_helper_rdma_link_try_register(struct rdma_link_ops *ops)
{
	INIT_LIST_HEAD(&ops->list);
	rdma_link_register(ops);
	return !list_empty(&ops->list);
}
