//! Gathers the lines of a failure, which a table, other ranks and the program's output keep apart.

use crate::catalog::SiteId;
use crate::runtime_text::RuntimeError;
use crate::runtime_text::scan::{around, has, hex_after};

const MAX_LINES: usize = 16;

/// The failure that one writer is in the middle of reporting, if any.
#[derive(Debug, Default)]
pub struct PendingFailure {
    /// What has been said, in order.
    lines: Vec<String>,
    /// Whether the line that ends the process is among them.
    pub has_verdict: bool,
    /// Whether the table has been dumped since they began.
    pub dumped: bool,
    pub site: SiteId,
    /// The log's offset at the first line, and at the latest.
    offsets: (u64, u64),
    /// The headline of this writer's previous failure.
    previous: Option<String>,
}

impl PendingFailure {
    pub fn is_open(&self) -> bool {
        !self.lines.is_empty()
    }

    pub fn began(&self) -> u64 {
        self.offsets.0
    }

    pub fn latest(&self) -> u64 {
        self.offsets.1
    }

    pub fn add(&mut self, line: &str, offset: u64) {
        self.offsets = (if self.is_open() { self.offsets.0 } else { offset }, offset);
        if !self.is_echoed_by(line) && self.lines.iter().all(|known| known != line) {
            if self.lines.len() == MAX_LINES {
                self.lines.remove(MAX_LINES / 2);
            }
            self.lines.push(line.to_owned());
        }
    }

    /// Whether another rank with no label is saying the same, before either has said where.
    pub fn is_echoed_by(&self, line: &str) -> bool {
        let words = |line| around(line, " host:").map_or(line, |(words, _)| words);
        self.site == SiteId::UNKNOWN && self.lines.iter().any(|known| words(known) == words(line))
    }

    /// Drops the requests of other ranks that share this writer, going by the verdict's address.
    pub fn keep_own_request(&mut self, verdict: &str) {
        if let Some(host) = hex_after(verdict, " host:") {
            self.lines.retain(|line| hex_after(line, "hostptr=").is_none_or(|asked| asked == host));
        }
    }

    /// Forgets lines that turned out not to be fatal, and returns the gist of them.
    pub fn dismiss(&mut self) -> String {
        let (message, _) = self.take();
        RuntimeError::read(&message).headline
    }

    /// The whole message and its place, unless it only follows from the previous failure.
    pub fn close(&mut self) -> Option<(String, SiteId)> {
        let (message, site) = self.take();
        let RuntimeError { headline, name, host, .. } = RuntimeError::read(&message);
        let cleaning_up =
            ["Free", "Destroy", "Unload", "Release"].iter().any(|w| has(&headline, w));
        // Ranks with no label share a writer, so a second failure may be a second rank's.
        let stands_alone = match &self.previous {
            None => true,
            Some(previous) if *previous == headline => true,
            Some(_) if cleaning_up => false,
            Some(_) => name.is_some() || host.is_some() || site != SiteId::UNKNOWN,
        };
        self.previous.get_or_insert(headline);
        stands_alone.then_some((message, site))
    }

    fn take(&mut self) -> (String, SiteId) {
        let previous = self.previous.take();
        let old = std::mem::replace(self, Self { previous, ..Self::default() });
        (old.lines.join("\n"), old.site)
    }
}
