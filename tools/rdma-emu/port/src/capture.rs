// SPDX-License-Identifier: GPL-2.0

//! Capture files.

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pcap_file::pcap::{PcapHeader, PcapPacket, PcapWriter};

use crate::context;
use crate::stream::MAX_FRAME;

pub(crate) struct Capture {
    path: PathBuf,
    writer: PcapWriter<BufWriter<File>>,
    /// The first failure since the last flush.
    result: io::Result<()>,
}

/// Keeps the cause, such as a full disk, which the library's own message leaves out.
fn root_cause(mut error: &dyn std::error::Error) -> io::Error {
    while let Some(source) = error.source() {
        error = source;
    }
    io::Error::other(error.to_string())
}

impl Capture {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let header = PcapHeader {
            snaplen: MAX_FRAME as u32,
            ..Default::default()
        };
        let writer = File::create(path)
            .and_then(|file| {
                PcapWriter::with_header(BufWriter::new(file), header)
                    .map_err(|error| root_cause(&error))
            })
            .map_err(context(format!("create {}", path.display())))?;
        let mut capture = Self {
            path: path.into(),
            writer,
            result: Ok(()),
        };
        capture.flush()?;
        Ok(capture)
    }

    pub(crate) fn record(&mut self, frame: &[u8]) {
        if self.result.is_ok() {
            let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            self.result = PcapPacket::new(time, frame.len() as u32, frame)
                .map_err(|error| root_cause(&error))
                .and_then(|packet| {
                    self.writer
                        .write_packet(&packet)
                        .map(drop)
                        .map_err(|error| root_cause(&error))
                });
        }
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        std::mem::replace(&mut self.result, Ok(()))
            .and_then(|()| self.writer.flush().map_err(|error| root_cause(&error)))
            .map_err(|error| context(format!("write to {}", self.path.display()))(error))
    }
}
