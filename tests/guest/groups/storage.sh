# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The kernel's own RDMA users: NVMe over Fabrics and NFS.

NVME_NAME=nqn.2014-08.org.example:rdma
NVMET=/sys/kernel/config/nvmet
NVME_DISK=/dev/nvme0n1
NFS_PORT=20049

# start_target ADDRESS USE_SRQ
start_target() {
	local subsystem=$NVMET/subsystems/$NVME_NAME port=$NVMET/ports/1
	modprobe brd rd_nr=1 rd_size=$((64 << 10))
	modprobe nvmet-rdma "use_srq=$2" srq_size=256
	mkdir "$subsystem" "$subsystem/namespaces/1" $port
	echo 1 >"$subsystem/attr_allow_any_host"
	echo -n /dev/ram0 >"$subsystem/namespaces/1/device_path"
	echo 1 >"$subsystem/namespaces/1/enable"
	echo rdma >$port/addr_trtype
	echo ipv4 >$port/addr_adrfam
	echo "$1" >$port/addr_traddr
	echo 4420 >$port/addr_trsvcid
	ln -s "$subsystem" $port/subsystems/
}

stop_target() {
	[[ -d $NVMET/ports/1 ]] || return 0
	rm $NVMET/ports/1/subsystems/*
	rmdir $NVMET/ports/1 $NVMET/subsystems/*/namespaces/1 $NVMET/subsystems/*
	rmmod nvmet_rdma brd
}

connect_host() {
	modprobe nvme-rdma
	limited nvme connect -t rdma -a "$1" -n $NVME_NAME -q $NVME_NAME-host --queue-size 32 \
		-I 00000000-0000-4000-8000-000000000001 --keep-alive-tmo 60
	await test -b $NVME_DISK
}

disconnect_host() {
	[[ -d /sys/module/nvme_rdma ]] || return 0
	limited nvme disconnect -n $NVME_NAME
	not test -b $NVME_DISK
}

# Block sizes for data in the command, under one registration, and split over several.
write_and_read_back() {
	local data=/tmp/written size=$(($1 << 20))
	dd if="$PROGRAMS/noise" of=$data bs=2M count=${size}B
	limited dd if="$data" of=$NVME_DISK bs=4K count=64 oflag=direct
	limited dd if="$data" of=$NVME_DISK bs=2M skip=256KiB seek=256KiB \
		count=$((size - (256 << 10)))B oflag=direct
	limited dd if=$NVME_DISK of=/tmp/read-back bs=2M count=${size}B iflag=direct
	cmp /tmp/read-back "$data"
	rm /tmp/read-back "$data"
}

has_written() {
	local fields
	read -ra fields </sys/block/nvme0n1/stat
	((fields[4] >= $1))
}

# They write until the disk is gone.
start_writers() {
	local writer
	for writer in 1 2 3 4; do
		while dd if=/dev/zero of=$NVME_DISK bs=128K seek=$writer count=256 oflag=direct \
			conv=nocreat; do :; done &
	done
	await has_written 40
}

# A queue that fails to drain hangs the disconnect, and a request that is lost hangs its writer.
disconnect_under_load() {
	start_writers
	disconnect_host
	wait
	[[ ! $(dmesg) =~ nvme0:[^$'\n']*timeout ]]
}

# nvme_connection HOST TARGET USE_SRQ COMMAND...: runs the command on the connected host.
nvme_connection() {
	local host=$1 target=$2 srq=$3
	shift 3
	on "$host" disconnect_host
	on "$target" stop_target
	on "$target" start_target "$(address "$target")" "$srq"
	on "$host" connect_host "$(address "$target")"
	if [[ $srq == Y ]]; then
		prints '^dev ' on "$target" rdma resource show srq
	fi
	on "$host" "$@"
	on "$host" disconnect_host
}

# The same, and then stops the target.
nvme_session() {
	nvme_connection "$@"
	on "$2" stop_target
}

group_nvme() {
	check nvme/data nvme_session here here N write_and_read_back 4
	check nvme/disconnect nvme_session here here N disconnect_under_load
	check nvme/port-removed nvme_session here here N target_goes_under_load stop_target
	# Kernel SRQs need the Rust driver and an extension.
	[[ $DRIVER == c || $(</proc/cmdline) == *.extensions=0* ]] ||
		check nvme/srq nvme_session here here Y write_and_read_back 4
}

# For the debug kernel, and last in its boot, as the target stays up: see nvme_teardown.sh.
group_short_nvme() {
	check nvme/srq nvme_connection here here Y write_and_read_back 2
}

group_peer_nvme() {
	check nvme-as-host/data nvme_session here peer N write_and_read_back 64
	check nvme-as-host/disconnect nvme_session here peer N disconnect_under_load
	check nvme-as-target/data nvme_session peer here N write_and_read_back 64
	check nvme-as-target/disconnect nvme_session peer here N disconnect_under_load
	check nvme-as-srq-target/data nvme_session peer here Y write_and_read_back 64
	check nvme-as-srq-target/disconnect nvme_session peer here Y disconnect_under_load
}

start_nfs_server() {
	modprobe -a nfsd rpcrdma
	mkdir -p /srv/export
	mount -t tmpfs tmpfs /srv/export
	mountpoint -q /proc/fs/nfsd || mount -t nfsd nfsd /proc/fs/nfsd
	exportfs -i -o rw,insecure,no_root_squash,fsid=0 192.0.2.0/24:/srv/export
	rpc.mountd --no-nfs-version 3 --no-tcp --no-udp </dev/null &>/dev/null
	# Version 3 would need rpcbind.
	echo -3 >/proc/fs/nfsd/versions
	echo 10 >/proc/fs/nfsd/nfsv4gracetime
	echo "rdma $NFS_PORT" >/proc/fs/nfsd/portlist
	echo 2 >/proc/fs/nfsd/threads
}

mount_nfs() {
	limited mount -t nfs4 -o "proto=rdma,port=$NFS_PORT" "$1:/" /mnt
	grep 'proto=rdma' /proc/mounts
}

# Files that go inline, in one chunk and in many.
copy_tree() {
	local size
	mkdir -p /tmp/tree/a/b
	for size in 0 1 900 4097 70001 3000001; do
		dd if="$PROGRAMS/noise" of=/tmp/tree/$size bs=1M count=${size}B status=none
		cp /tmp/tree/$size /tmp/tree/a/b/
	done
	ln -s a/b/1 /tmp/tree/link
	modprobe -a nfsv4 rpcrdma
	mount_nfs "$1"
	limited cp -r /tmp/tree /mnt/
	# A new mount has an empty cache.
	umount /mnt
	mount_nfs "$1"
	limited diff -r --no-dereference /tmp/tree /mnt/tree
	umount /mnt
}

# nfs_copy CLIENT SERVER
nfs_copy() {
	on "$2" start_nfs_server
	on "$1" copy_tree "$(address "$2")"
}

group_peer_nfs() {
	check nfs/as-client nfs_copy here peer
	check nfs/as-server nfs_copy peer here
}
