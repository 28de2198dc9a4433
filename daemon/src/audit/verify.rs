//! Checking a log against its chain and its head.

use std::fs::File;
use std::io::{self, BufReader, Read};

use realm_proto::api::AuditVerdict;
use realm_proto::{Dirs, Error};

use super::Files;
use super::chain::{Chain, Head, Line, Link, next_line};

const MAX_TORN_LINES_LISTED: usize = 1000;

pub fn verify(dirs: &Dirs, session_id: &str) -> Result<AuditVerdict, Error> {
    let files = Files::of(dirs, session_id)?;
    check(&files).map_err(|error| files.explain(error))
}

fn check(files: &Files) -> io::Result<AuditVerdict> {
    // The head is read first: a running session's log is then at least as long as it says.
    let head = match Head::read(&files.head) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        head => Some(head?),
    };
    let mut walk = Walk {
        chain: Chain::start(&files.session_id),
        head: head.as_ref().and_then(|head| head.link.clone()),
        last_good_line: 0,
        verdict: AuditVerdict {
            intact: true,
            lines: 0,
            first_bad_line: None,
            problem: None,
            torn_lines: vec![],
        },
    };
    let log = match File::open(&files.log) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && walk.head.is_some() => {
            walk.fail("the log was removed".into());
            return Ok(walk.verdict);
        }
        log => log?,
    };
    let metadata = log.metadata()?;
    let (mut input, mut line) = (BufReader::new(log.take(metadata.len())), Vec::new());
    while next_line(&mut input, &mut line)? {
        walk.verdict.lines += 1;
        if walk.verdict.intact {
            walk.step(line.strip_suffix(b"\n").unwrap_or(&line));
        }
    }
    let missing = walk.head.as_ref().map_or(0, |link| link.seq.saturating_sub(walk.chain.last.seq));
    match head {
        _ if !walk.verdict.intact => {}
        None => walk.fail(format!("{} was removed, so the log's end is unknown", files.head.display())),
        Some(_) if missing == 0 => {}
        Some(head) if head.outran(&metadata) => walk.verdict.torn_lines.push(walk.verdict.lines + 1),
        Some(_) => walk.fail(format!("the end of the log was removed or changed ({missing} missing)")),
    }
    Ok(walk.verdict)
}

struct Walk {
    chain: Chain,
    head: Option<Link>,
    last_good_line: u64,
    verdict: AuditVerdict,
}

impl Walk {
    fn step(&mut self, text: &[u8]) {
        let Some(line) = Line::parse(text) else {
            if !self.chain.accept_torn(text) {
                self.fail(
                    "the line was changed or added, or has a version that this Realm does not know".into(),
                );
            } else if self.verdict.torn_lines.len() < MAX_TORN_LINES_LISTED {
                self.verdict.torn_lines.push(self.verdict.lines);
            }
            return;
        };
        let (expected, found) = (self.chain.last.seq + 1, line.link.seq);
        let differs_from_head =
            self.head.as_ref().is_some_and(|head| head.seq == found && *head != line.link);
        if found != expected {
            self.fail(format!(
                "lines were removed, cut or reordered: entry {found} follows entry {}",
                expected - 1
            ));
        } else if !self.chain.leads_to(&line) || differs_from_head {
            self.fail("the line was changed".into());
        } else {
            (self.chain, self.last_good_line) = (Chain::after(line.link), self.verdict.lines);
        }
    }

    /// What looked torn since the last good line is part of the damage.
    fn fail(&mut self, problem: String) {
        self.verdict.torn_lines.retain(|&line| line < self.last_good_line);
        self.verdict.intact = false;
        self.verdict.first_bad_line = Some(self.last_good_line + 1);
        self.verdict.problem = Some(problem);
    }
}
