//! A progress bar that appears only on a terminal, and only once the work has proved long.

#![forbid(unsafe_code)]

use crate::text::printable;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::io::{self, Read};
use std::time::{Duration, Instant};

const SHOW_AFTER: Duration = Duration::from_millis(300);

pub struct Progress {
    bar: ProgressBar,
    /// When it is to appear, if it has yet to.
    due: Option<Instant>,
}

impl Progress {
    /// With no total, the amount done is shown as bytes.
    pub fn new(doing: &str, total: Option<u64>) -> Self {
        let template = match total {
            Some(_) => "{msg} [{wide_bar}] {percent}%, {eta} left",
            None => "{msg} {decimal_bytes}",
        };
        let style = ProgressStyle::with_template(template).expect("the templates are well formed");
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden())
            .with_style(style.progress_chars("=> "))
            .with_message(printable(doing).into_owned());
        Self { bar, due: Some(Instant::now() + SHOW_AFTER) }
    }

    /// For work that is part of a larger task.
    pub fn hidden() -> Self {
        Self { bar: ProgressBar::hidden(), due: None }
    }

    pub fn set(&mut self, done: u64) {
        let view_is_up = || crossterm::terminal::is_raw_mode_enabled().unwrap_or(false);
        if self.due.take_if(|due| Instant::now() >= *due).is_some() && !view_is_up() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.set_position(done);
    }

    pub fn set_total(&mut self, total: u64) {
        self.bar.set_length(total);
    }

    /// Counts the bytes that are read.
    pub fn reading<R: Read>(self, input: R) -> impl Read {
        ProgressReader { input, progress: self }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

struct ProgressReader<R> {
    input: R,
    progress: Progress,
}

impl<R: Read> Read for ProgressReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(buffer)?;
        self.progress.set(self.progress.bar.position() + read as u64);
        Ok(read)
    }
}
