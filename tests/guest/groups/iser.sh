# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# iSCSI over RDMA. The cases are in scsi.sh.

ISER_NAME=iqn.2014-08.org.example:rdma
ISER_GROUP=/sys/kernel/config/target/iscsi/$ISER_NAME/tpgt_1

iser_export() {
	modprobe -a target_core_file ib_isert
	iser_unexport
	mkdir -p "$ISER_GROUP"
	add_lun "$ISER_GROUP"
	echo 0 >"$ISER_GROUP/attrib/authentication"
	echo 1 >"$ISER_GROUP/attrib/generate_node_acls"
	echo 0 >"$ISER_GROUP/attrib/demo_mode_write_protect"
	# A long write then has all three parts: immediate, unsolicited, and read by the target.
	echo No >"$ISER_GROUP/param/InitialR2T"
	mkdir "$ISER_GROUP/np/$1:3260"
	echo 1 >"$ISER_GROUP/np/$1:3260/iser"
	echo 1 >"$ISER_GROUP/enable"
}

iser_unexport() {
	[[ -d $ISER_GROUP ]] || return 0
	iser_disable
	rmdir "$ISER_GROUP"/np/*
	remove_lun "$ISER_GROUP"
	rmdir "$ISER_GROUP" "${ISER_GROUP%/*}"
}

iser_login() {
	local node=(iscsiadm --mode node --targetname "$ISER_NAME" --portal "$1" --interface iser)
	if [[ ! -d /sys/module/ib_iser ]]; then
		modprobe -a sd_mod ib_iser
		echo "InitiatorName=$ISER_NAME-initiator" >/etc/iscsi/initiatorname.iscsi
		# On a busy host a ping may be late, which would end the connection.
		echo 'node.conn[0].timeo.noop_out_interval = 0' >>/etc/iscsi/iscsid.conf
		mkdir -p /run/lock
		iscsid </dev/null &>/dev/null 3>&-
		"${node[@]}" --op new
	fi
	iser_logout
	limited "${node[@]}" --login
}

iser_logout() {
	compgen -G '/sys/class/iscsi_session/*' >/dev/null || return 0
	limited iscsiadm --mode session --logout
}

iser_disable() {
	echo 0 >"$ISER_GROUP/enable"
}

# The target hangs up first, so that no logout reaches it. ib_isert warns and keeps the connection
# for ever if its answer to one is flushed, and Soft-RoCE may disconnect without acknowledging that.
iser_part() {
	on "$2" iser_disable
	on "$1" iser_logout
}

group_peer_iser() {
	check iser-as-initiator/data scsi_data iser here peer
	check iser-as-initiator/disconnect scsi_disconnect iser here peer
	check iser-as-target/data scsi_data iser peer here
	check iser-as-target/disconnect scsi_disconnect iser peer here
}
