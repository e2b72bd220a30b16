# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The kernel's 9P client over RDMA. Its server is diod, behind tests/programs/consumers/9p-relay.c.

P9_EXPORT=/dev/shm/9p
P9_MOUNT=/tmp/9p
# Files that go in one packet, in one message and in many.
P9_LARGEST=$(sized 2000001 60000001)
P9_SIZES="1 4097 60001 $P9_LARGEST"

# serve_9p ADDRESS PORT
serve_9p() {
	rm -rf $P9_EXPORT
	mkdir $P9_EXPORT
	exec 9p-relay "$1" "$2" diod --foreground --rfdno 0 --wfdno 0 --no-auth --export $P9_EXPORT
}

# mount_9p ADDRESS PORT: without a cache, so that each read and write goes to the server.
mount_9p() {
	modprobe -a 9p 9pnet_rdma
	mkdir -p $P9_MOUNT
	limited mount -t 9p "$1" $P9_MOUNT \
		-o "trans=rdma,port=$2,aname=$P9_EXPORT,uname=root,cache=none,msize=$((1 << 20))"
}

# files_hold_noise DIRECTORY
files_hold_noise() {
	local size
	for size in $P9_SIZES; do holds_noise "$1/$size" "$size"; done
}

copy_over_9p() {
	local size
	mount_9p "$@"
	for size in $P9_SIZES; do take_noise "$P9_MOUNT/$size" "$size"; done
	files_hold_noise $P9_MOUNT
	limited umount $P9_MOUNT
}

# p9_data CLIENT SERVER
p9_data() {
	local server=("$(address "$2")" "$(case_port)")
	begin_job "$2" serve_9p "${server[@]}"
	over_rdma "$P9_LARGEST" "$P9_LARGEST" on "$1" copy_over_9p "${server[@]}"
	job_succeeds
	on "$2" files_hold_noise $P9_EXPORT
	await has_no_connection
}

# No case disconnects under load. On any device the client then never fails its requests, and
# leaks their buffers, which makes the kernel warn when it unmounts.
group_peer_9p() {
	check 9p-as-client/data p9_data here peer
	check 9p-as-server/data p9_data peer here
}
