// SPDX-License-Identifier: GPL-2.0

//! Starting a command's process.
//!
//! The agent runs itself again, and that process becomes the command. So no code has to be safe
//! between `fork` and `exec`.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

use rustix::process::{Gid, Pid, Uid, ioctl_tiocsctty, setsid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{isatty, tcsetwinsize};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

use crate::host::{Report, numbers, terminal_size};

/// The first argument of the agent's second self.
pub(crate) const BECOME: &str = "--become";

/// The statuses that a shell gives.
pub(crate) const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// A process, and our ends of its streams.
pub(crate) struct Launched {
    pub(crate) pid: Pid,
    pub(crate) stdin: Option<File>,
    pub(crate) outputs: Vec<(File, Report)>,
    /// Held open, so that the terminal survives a command that closes and reopens it.
    pub(crate) terminal: Option<OwnedFd>,
}

fn file(stream: impl Into<OwnedFd>) -> File {
    File::from(stream.into())
}

/// Starts what the payload of a `START` describes.
pub(crate) fn launch(description: &[u8]) -> io::Result<Launched> {
    let mut fields = description.split(|&byte| byte == 0);
    let size = terminal_size(fields.next().unwrap_or_default());
    let mut command = Command::new("/proc/self/exe");
    command.arg(BECOME).env_clear();
    for setting in fields.by_ref().take_while(|setting| !setting.is_empty()) {
        let mut parts = setting
            .splitn(2, |&byte| byte == b'=')
            .map(OsStr::from_bytes);
        command.envs(parts.next().zip(parts.next()));
    }
    command.args(fields.map(OsStr::from_bytes));

    let Some(size) = size else {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::piped()).spawn()?;
        let stdout = child.stdout.take().map(|it| (file(it), Report::Stdout));
        let stderr = child.stderr.take().map(|it| (file(it), Report::Stderr));
        return Ok(Launched {
            pid: Pid::from_child(&child),
            stdin: child.stdin.take().map(file),
            outputs: stdout.into_iter().chain(stderr).collect(),
            terminal: None,
        });
    };
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = openpt(flags)?;
    unlockpt(&ours)?;
    tcsetwinsize(&ours, size)?;
    let theirs = ioctl_tiocgptpeer(&ours, flags)?;
    command
        .stdin(theirs.try_clone()?)
        .stdout(theirs.try_clone()?);
    Ok(Launched {
        pid: Pid::from_child(&command.stderr(theirs.try_clone()?).spawn()?),
        stdin: Some(file(ours.try_clone()?)),
        outputs: vec![(file(ours), Report::Stdout)],
        terminal: Some(theirs),
    })
}

/// Takes a session and a terminal of its own, and the IDs in "UID GID GROUP...", if any.
fn prepare(ids: &OsStr) -> io::Result<()> {
    setsid()?;
    if isatty(io::stdin()) {
        ioctl_tiocsctty(io::stdin())?;
    }
    let ids = numbers(ids.as_bytes()).ok_or(ErrorKind::InvalidInput)?;
    if let [uid, gid, groups @ ..] = &ids[..] {
        // Only their owner can open /dev/stdout and the like.
        for stream in [
            io::stdin().as_fd(),
            io::stdout().as_fd(),
            io::stderr().as_fd(),
        ] {
            std::os::unix::fs::fchown(stream, Some(*uid), None)?;
        }
        set_thread_groups(&Vec::from_iter(groups.iter().map(|&id| Gid::from_raw(id))))?;
        set_thread_gid(Gid::from_raw(*gid))?;
        set_thread_uid(Uid::from_raw(*uid))?;
    }
    Ok(())
}

/// Takes the IDs, the directory and the command line. Returns only if it fails.
pub(crate) fn become_command(arguments: &[OsString]) -> ExitCode {
    let [ids, directory, program, arguments @ ..] = arguments else {
        return CANNOT_EXECUTE.into();
    };
    let (culprit, error) = match prepare(ids).and_then(|()| std::env::set_current_dir(directory)) {
        Ok(()) => (program, Command::new(program).args(arguments).exec()),
        Err(error) => (directory, error),
    };
    eprintln!("rdma-vm: {}: {error}", culprit.to_string_lossy());
    match error.kind() {
        ErrorKind::NotFound if culprit == program => NOT_FOUND.into(),
        _ => CANNOT_EXECUTE.into(),
    }
}
