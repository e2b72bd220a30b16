// SPDX-License-Identifier: GPL-2.0

struct net_device *rust_rdma_helper_netdev_notifier_info_to_dev(const void *info)
{
	return netdev_notifier_info_to_dev(info);
}

void rust_rdma_helper_dev_put(struct net_device *dev)
{
	dev_put(dev);
}

struct device *rust_rdma_helper_netdev_parent(const struct net_device *dev)
{
	return READ_ONCE(dev->reg_state) == NETREG_UNREGISTERED ? NULL : dev->dev.parent;
}

const unsigned char *rust_rdma_helper_netdev_addr(const struct net_device *dev)
{
	return dev->dev_addr;
}

unsigned int rust_rdma_helper_netdev_mtu(const struct net_device *dev)
{
	return READ_ONCE(dev->mtu);
}

bool rust_rdma_helper_netdev_is_up(const struct net_device *dev)
{
	return dev->flags & IFF_UP;
}

void rust_rdma_helper_visit_netdevs_everywhere(void (*visit)(struct net_device *dev, void *data),
					       void *data)
{
	struct net_device *dev;
	struct net *net;

	ASSERT_RTNL();
	down_read(&net_rwsem);
	for_each_net(net) {
		for_each_netdev(net, dev)
			visit(dev, data);
	}
	up_read(&net_rwsem);
}

struct nlattr *rust_rdma_helper_nla_nest_start_noflag(struct sk_buff *skb, int attrtype)
{
	return nla_nest_start_noflag(skb, attrtype);
}

void rust_rdma_helper_nla_nest_end(struct sk_buff *skb, struct nlattr *start)
{
	nla_nest_end(skb, start);
}

void rust_rdma_helper_nla_nest_cancel(struct sk_buff *skb, struct nlattr *start)
{
	nla_nest_cancel(skb, start);
}
