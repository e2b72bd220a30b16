// SPDX-License-Identifier: GPL-2.0

//! Capture files.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use byteorder_slice::LittleEndian;
use pcap_file::Endianness;
use pcap_file::pcap::{PcapHeader, PcapPacket};

use crate::context;
use crate::stream::MAX_FRAME;

/// What to record in a pcap file.
#[derive(Clone, Copy)]
pub enum Recording<'a> {
    /// The frames to and from the uplinks, in place of what the file held.
    Both(&'a Path),
    /// The frames to the uplinks, after what the file holds. Several ports can share it.
    Sent(&'a Path),
}

pub(crate) struct Capture {
    path: PathBuf,
    file: File,
    header: PcapHeader,
    pub(crate) takes_received: bool,
    /// Whole records. They go out in one write, which no other port's can split.
    unwritten: Vec<u8>,
}

impl Capture {
    pub(crate) fn open(recording: Recording<'_>) -> io::Result<Self> {
        let (path, file) = match recording {
            Recording::Both(path) => (path, File::create(path)),
            Recording::Sent(path) => (path, File::options().create(true).append(true).open(path)),
        };
        let mut capture = Self {
            path: path.into(),
            file: file.map_err(context(format!("create {}", path.display())))?,
            header: PcapHeader {
                snaplen: MAX_FRAME as u32,
                endianness: Endianness::Little,
                ..Default::default()
            },
            takes_received: matches!(recording, Recording::Both(_)),
            unwritten: Vec::new(),
        };
        if capture.file.metadata()?.len() == 0 {
            let written = capture.header.write_to(&mut capture.unwritten);
            written.map_err(io::Error::other)?;
        }
        capture.flush()?;
        Ok(capture)
    }

    pub(crate) fn record(&mut self, frame: &[u8]) {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        // A packet is refused only after the year 2106, and a `Vec` takes any.
        if let Ok(packet) = PcapPacket::new(time, frame.len() as u32, frame) {
            let record = packet.as_raw_packet(self.header.ts_resolution);
            let _ = record.write_to::<_, LittleEndian>(&mut self.unwritten);
        }
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        let written = self.file.write_all(&self.unwritten);
        self.unwritten.clear();
        written.map_err(|error| context(format!("write to {}", self.path.display()))(error))
    }
}
