# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# An NVMe target that goes away while its host writes.

# target_goes_under_load COMMAND...: the writers end, and neither side keeps a QP.
target_goes_under_load() {
	not has_no_connection
	start_writers
	"$@"
	disconnect_host
	wait
	await has_no_connection
}

# tear_down USE_SRQ: removes the subsystem, and then the device.
#
# Closing a port that still listens takes nvmet_config_sem and a CM ID's handler_mutex in the
# opposite order to a command that overtakes its connection's establishment, and lockdep reports
# that in the stock modules. So a second subsystem holds the port open until the device has gone.
tear_down() {
	local links=$NVMET/ports/1/subsystems
	locate_device
	start_target "$(address here)" "$1"
	mkdir "$NVMET/subsystems/other"
	ln -s "$NVMET/subsystems/other" "$links"
	connect_host "$(address here)"
	target_goes_under_load rm "$links/$NVME_NAME"

	ln -s "$NVMET/subsystems/$NVME_NAME" "$links"
	connect_host "$(address here)"
	write_and_read_back 1
	target_goes_under_load unbind_device
	stop_target
	bind_device
	works_again
}

group_nvme_teardown() {
	check nvme/teardown tear_down N
	check nvme/teardown-with-srq tear_down Y
}
