// SPDX-License-Identifier: GPL-2.0

//! Frames in a byte stream, as QEMU's `-netdev stream` has them: each after its length, which is
//! four bytes in network order.

use std::io;

/// The longest frame that QEMU takes.
pub(crate) const MAX_FRAME: usize = 4096 + 65536;

pub(crate) const PREFIX_SIZE: usize = 4;

/// Bounds the work that one read brings.
const BATCH_SIZE: usize = 256 << 10;

pub(crate) fn prefix(frame_len: usize) -> [u8; PREFIX_SIZE] {
    (frame_len as u32).to_be_bytes()
}

/// Splits the first frame off `bytes`, if all of it is there.
fn split_frame(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (prefix, rest) = bytes.split_first_chunk()?;
    let len = u32::from_be_bytes(*prefix) as usize;
    rest.split_at_checked(len).filter(|_| len <= MAX_FRAME)
}

/// Bytes read from a stream: whole frames, and then perhaps the start of another.
#[derive(Default)]
pub(crate) struct Batch {
    bytes: Vec<u8>,
    len: usize,
}

impl Batch {
    /// Has `read` append to the bytes, and returns what it returns.
    pub(crate) fn fill(
        &mut self,
        read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        self.bytes.resize(BATCH_SIZE, 0);
        read(&mut self.bytes[self.len..]).inspect(|count| self.len += count)
    }

    pub(crate) fn has_room_for_a_frame(&self) -> bool {
        self.len + PREFIX_SIZE + MAX_FRAME <= BATCH_SIZE
    }

    pub(crate) fn frames(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..self.len];
        std::iter::from_fn(move || {
            let frame;
            (frame, rest) = split_frame(rest)?;
            Some(frame)
        })
    }

    /// Forgets the whole frames. Fails if what follows them cannot be the start of another.
    pub(crate) fn consume(&mut self) -> io::Result<()> {
        let used = self.frames().map(|frame| PREFIX_SIZE + frame.len()).sum();
        self.bytes.copy_within(used..self.len, 0);
        self.len -= used;
        match self.bytes[..self.len].first_chunk() {
            Some(&prefix) if u32::from_be_bytes(prefix) as usize > MAX_FRAME => {
                Err(io::Error::other("it announced a frame that is too long"))
            }
            _ => Ok(()),
        }
    }
}
