# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The SCSI RDMA Protocol. The cases are in scsi.sh.

SRP_PORT=5555

# The target names a port by its first GID.
srp_group() {
	local gid
	gid=$(<"$(device_path)/ports/1/gids/0")
	echo "$LIO/srpt/${gid:20}/tpgt_1"
}

srp_export() {
	local group
	group=$(srp_group)
	modprobe target_core_file
	modprobe ib_srpt srpt_service_guid=1
	srp_unexport
	# It knows an initiator by the address that this has dialled.
	mkdir -p "$group/acls/$1/lun_0"
	add_lun "$group"
	ln -s "$group/lun/lun_0" "$group/acls/$1/lun_0/disk"
	echo $SRP_PORT >"$LIO/srpt/discovery_auth/rdma_cm_port"
	echo 1 >"$group/enable"
}

srp_unexport() {
	local group
	group=$(srp_group)
	[[ -d $group ]] || return 0
	echo 0 >"$group/enable"
	echo 0 >"$LIO/srpt/discovery_auth/rdma_cm_port"
	rm "$group"/acls/*/lun_0/disk
	rmdir "$group"/acls/*/lun_0 "$group"/acls/*
	remove_lun "$group"
	rmdir "$group" "${group%/*}"
}

# Commands of 4 MiB need more than one registration.
srp_login() {
	local target="dest=$1:$SRP_PORT,id_ext=1,ioc_guid=1" port
	modprobe sd_mod
	modprobe ib_srp cmd_sg_entries=255 indirect_sg_entries=2048
	srp_logout
	port=(/sys/class/infiniband_srp/*)
	echo "$target,queue_size=16,max_sect=8192,sg_tablesize=2048" >"${port[0]}/add_target"
}

srp_has_no_host() {
	! grep -qs ib_srp /sys/class/scsi_host/*/proc_name
}

srp_logout() {
	local port=(/sys/class/srp_remote_ports/*)
	[[ -d ${port[0]} ]] || return 0
	echo 1 >"${port[0]}/delete"
	await srp_has_no_host
}

srp_part() {
	on "$1" srp_logout
}

# No case sets use_srq, with which ib_srpt warns at the end of a connection on any device.
group_peer_srp() {
	check srp-as-initiator/data scsi_data srp here peer
	check srp-as-initiator/disconnect scsi_disconnect srp here peer
	check srp-as-target/data scsi_data srp peer here
	check srp-as-target/disconnect scsi_disconnect srp peer here
}
