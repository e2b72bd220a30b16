// SPDX-License-Identifier: GPL-2.0

//! The text protocol that changes rules while the device runs.
//!
//! A request is a line, and its reply ends with the line `ok` or `error: REASON`. A line that
//! starts with `#` is echoed, which lets a client skip the replies that an earlier one left unread.

use std::io::{self, BufRead, Read, Write};

use crate::{Faults, RuleError};

const MAX_LINE: usize = 4096;

/// Carries out a request about rules, and returns the lines of its reply.
pub fn obey(faults: &Faults, words: &[&str]) -> Result<String, String> {
    let done = |result: Result<(), RuleError>| match result {
        Ok(()) => Ok(String::new()),
        Err(error) => Err(error.to_string()),
    };
    let line = |(fired, text)| format!("{fired} {text}\n");
    match words {
        ["add", rules @ ..] if !rules.is_empty() => done(faults.add(rules)),
        ["clear", names @ ..] => done(faults.clear(names)),
        ["show"] => Ok(faults.counts().into_iter().map(line).collect()),
        _ => Err(
            "expected add RULE..., clear [FAULT...], show, cut, mend, received or report".into(),
        ),
    }
}

/// Serves requests until `input` ends. `answer` gets the words of each.
pub fn serve(
    mut input: impl BufRead,
    mut output: impl Write,
    mut answer: impl FnMut(&[&str]) -> Result<String, String>,
) -> io::Result<()> {
    loop {
        let mut line = Vec::new();
        let mut limited = input.by_ref().take(MAX_LINE as u64);
        limited.read_until(b'\n', &mut line)?;
        let text = String::from_utf8_lossy(&line);
        let words = Vec::from_iter(text.split_ascii_whitespace());
        let reply = if !line.ends_with(b"\n") {
            if line.len() < MAX_LINE {
                return Ok(());
            }
            input.skip_until(b'\n')?;
            format!("error: a request has at most {MAX_LINE} bytes\n")
        } else if words.is_empty() || text.starts_with('#') {
            text.trim_start().to_owned()
        } else {
            answer(&words).map_or_else(|why| format!("error: {why}\n"), |lines| lines + "ok\n")
        };
        output.write_all(reply.as_bytes())?;
    }
}
