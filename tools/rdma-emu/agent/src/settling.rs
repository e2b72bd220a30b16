// SPDX-License-Identifier: GPL-2.0

//! Telling when a command has gone to sleep, as a server does once it listens.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::Pid;

pub(crate) const INTERVAL: Duration = Duration::from_millis(50);
const QUIET_SAMPLES: u32 = 3;

/// Fields of a thread's `stat` file, counted from after its name.
pub(crate) const STATE: usize = 0;
const SESSION: usize = 3;

pub(crate) fn status_field(stat: impl AsRef<Path>, index: usize) -> io::Result<String> {
    let text = String::from_utf8_lossy(&fs::read(stat)?).into_owned();
    // The name, in brackets, may hold anything.
    let (_, fields) = text.rsplit_once(") ").unwrap_or_default();
    Ok(fields.split(' ').nth(index).unwrap_or_default().to_owned())
}

/// Fails if a process ends meanwhile.
fn is_asleep(session: Pid) -> io::Result<bool> {
    let session = session.as_raw_nonzero().to_string();
    for entry in fs::read_dir("/proc")? {
        let entry = entry?;
        // This leaves out the kernel's threads, and what is no process.
        let is_program = entry.path().join("exe").read_link().is_ok();
        let is_member = is_program && status_field(entry.path().join("stat"), SESSION)? == session;
        // The first process may be yet to make the session.
        if !is_member && entry.file_name() != *session {
            continue;
        }
        for thread in fs::read_dir(entry.path().join("task"))? {
            if let "R" | "D" = &*status_field(thread?.path().join("stat"), STATE)? {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

pub(crate) struct Settling {
    deadline: Instant,
    next_sample: Instant,
    quiet_samples: u32,
}

impl Settling {
    pub(crate) fn new(patience: Duration) -> Self {
        let now = Instant::now();
        Self {
            deadline: now + patience,
            next_sample: now + INTERVAL,
            quiet_samples: 0,
        }
    }

    /// Tells whether the processes of `session` have all slept for a while, or time is up.
    pub(crate) fn is_over(&mut self, session: Option<Pid>) -> bool {
        if Instant::now() >= self.next_sample {
            let asleep = session.is_none_or(|pid| is_asleep(pid).unwrap_or(false));
            self.quiet_samples = if asleep { self.quiet_samples + 1 } else { 0 };
            self.next_sample = Instant::now() + INTERVAL;
        }
        self.quiet_samples >= QUIET_SAMPLES || Instant::now() >= self.deadline
    }
}
