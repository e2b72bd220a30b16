# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# A SCSI disk over RDMA, for iser.sh and srp.sh. Each has these functions, after its PROTOCOL_:
#   export ADDRESS, unexport, login ADDRESS, logout, part INITIATOR TARGET
# Export and login first undo what a failed case has left.

LIO=/sys/kernel/config/target
BACKSTORE=$LIO/core/fileio_0/disk
BACKING_FILE=/dev/shm/disk
DISK_BYTES=$(sized $((4 << 20)) $((64 << 20)))
LOAD_BYTES=$((2 << 20))

# add_lun PORTAL_GROUP: gives it a disk of zeros.
add_lun() {
	truncate -s "$DISK_BYTES" $BACKING_FILE
	mkdir -p $BACKSTORE "$1/lun/lun_0"
	echo "fd_dev_name=$BACKING_FILE,fd_dev_size=$DISK_BYTES" >$BACKSTORE/control
	echo 1 >$BACKSTORE/enable
	ln -s $BACKSTORE "$1/lun/lun_0/disk"
}

remove_lun() {
	rm "$1/lun/lun_0/disk" $BACKING_FILE
	rmdir "$1/lun/lun_0" $BACKSTORE
}

# A disk's name may not be free again when the next one comes.
scsi_disk() {
	local found=(/sys/block/sd*)
	[[ -b /dev/${found[0]##*/} && $(<"${found[0]}/size") != 0 ]] && echo "${found[0]##*/}"
}

compare_disk() {
	take_noise /tmp/written "$DISK_BYTES"
	limited disk-test "/dev/$(await scsi_disk)" /tmp/written
}

disk_has_written() {
	local fields
	read -ra fields <"/sys/block/$1/stat"
	((fields[6] * 512 >= $2))
}

# A queue that fails to drain keeps the disk, and a request that is lost hangs its writer.
write_until_disk_goes() {
	local disk writer
	disk=$(await scsi_disk)
	for writer in 1 2 3 4; do
		while dd if=/dev/zero of="/dev/$disk" bs=128K seek=$writer count=24 oflag=direct \
			conv=nocreat status=none; do :; done &
	done
	await disk_has_written "$disk" $LOAD_BYTES
	equal "$(jobs -rp | wc -l)" 4
	echo ready
	wait
	await not scsi_disk >/dev/null
}

# scsi_connect PROTOCOL INITIATOR TARGET
scsi_connect() {
	on "$3" "$1_export" "$(address "$3")"
	on "$2" "$1_login" "$(address "$3")"
}

# With the same arguments. The target's own view rules out errors that cancel on the way back.
scsi_data() {
	scsi_connect "$@"
	over_rdma "$DISK_BYTES" "$DISK_BYTES" on "$2" compare_disk
	on "$3" holds_noise $BACKING_FILE "$DISK_BYTES"
	"$1_part" "$2" "$3"
	await has_no_connection
	on "$3" "$1_unexport"
}

# With the same arguments.
scsi_disconnect() {
	scsi_connect "$@"
	over_rdma_from "$2" $LOAD_BYTES begin_job "$2" write_until_disk_goes
	"$1_part" "$2" "$3"
	job_succeeds
	await has_no_connection
	on "$3" "$1_unexport"
}
