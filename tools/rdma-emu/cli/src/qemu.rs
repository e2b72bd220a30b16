// SPDX-License-Identifier: GPL-2.0

//! The arguments that QEMU needs to attach the device.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use crate::arguments::Common;

/// High enough to stay clear of the slots that QEMU fills by itself.
const SLOT: &str = "10";

fn absolute(path: &Path) -> Result<String> {
    let path = std::path::absolute(path)?;
    let text = path
        .to_str()
        .with_context(|| format!("QEMU needs UTF-8, and {} is not", path.display()))?;
    Ok(text.to_owned())
}

/// Returns the arguments, quoted for a POSIX shell.
///
/// Paths go in JSON, where a comma is not special. Writes are synchronous, which suits either
/// driver.
pub(crate) fn arguments(common: &Common) -> Result<String> {
    let mac = common.mac;
    let mut words = vec![
        "-object".to_owned(),
        "memory-backend-memfd,id=ram,size=1G,share=on".to_owned(),
        "-machine".to_owned(),
        "q35,memory-backend=ram".to_owned(),
    ];
    let netdev = match &common.link.nic {
        Some(path) => json!({
            "type": "stream",
            "id": "rdma-nic",
            "server": false,
            "addr": { "type": "unix", "path": absolute(path)? },
        }),
        // A hub with no other port gives the NIC a link that leads nowhere.
        None => json!({ "type": "hubport", "id": "rdma-nic", "hubid": 0 }),
    };
    let device = json!({
        "driver": "vfio-user-pci",
        "addr": format!("{SLOT}.1"),
        "socket": { "type": "unix", "path": absolute(&common.socket)? },
        "x-no-posted-writes": true,
    });
    words.extend([
        "-netdev".to_owned(),
        netdev.to_string(),
        "-device".to_owned(),
        format!("vmxnet3,netdev=rdma-nic,mac={mac},addr={SLOT}.0,multifunction=on"),
        "-device".to_owned(),
        device.to_string(),
    ]);
    Ok(shlex::try_join(words.iter().map(String::as_str))?)
}
