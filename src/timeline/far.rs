//! Seeks that would take longer than a frame, done on another thread.

use super::{CHECKPOINT_LEAD, Cursor, MAX_CHECKPOINT_ROWS, Timeline};
use crate::progress::Progress;
use crate::trace::Reader;
use std::thread::{self, JoinHandle};

/// This many events can be replayed within a frame.
const EVENTS_PER_FRAME: u64 = 40_000;

/// Makes a cursor, and a copy of it for a checkpoint. It fails if the file has gone.
pub(super) type BackgroundSeek = JoinHandle<Option<(Cursor, Option<Cursor>)>>;

impl Timeline {
    /// As [`seek`](Self::seek), but it never takes long. It returns whether the position has
    /// arrived, and is to be called again until it has.
    pub fn approach(&mut self, event: u64) -> bool {
        let to = event.max(self.first());
        let mut stranded = self.reader.is_stale(&self.path);
        if let Some(background_seek) =
            self.background_seek.take_if(|background_seek| background_seek.is_finished())
        {
            match background_seek.join().ok().flatten() {
                Some((cursor, checkpoint)) if is_near(&cursor, to) => {
                    self.checkpoint = checkpoint;
                    discard(self.cursor.replace(cursor));
                }
                Some((cursor, _)) => discard(Some(cursor)),
                None => stranded = true,
            }
        }
        let near = |cursor: &Option<Cursor>| cursor.as_ref().is_some_and(|at| is_near(at, to));
        if to >= self.len()
            || to < EVENTS_PER_FRAME
            || near(&self.cursor)
            || near(&self.checkpoint)
            || stranded
        {
            if to >= self.len() || !near(&self.cursor) {
                discard(self.cursor.take());
            }
            self.seek(to);
            return true;
        }
        let (path, lead) =
            (self.path.clone(), to.saturating_sub(CHECKPOINT_LEAD).max(self.first()));
        self.background_seek.get_or_insert_with(|| {
            thread::spawn(move || {
                let cursor = Cursor::at(&Reader::open(&path).ok()?, lead, &mut Progress::hidden());
                let checkpoint =
                    (cursor.state.rows() <= MAX_CHECKPOINT_ROWS).then(|| cursor.clone());
                (cursor.position() == lead).then_some((cursor, checkpoint))
            })
        });
        false
    }
}

fn is_near(cursor: &Cursor, to: u64) -> bool {
    to.checked_sub(cursor.position()).is_some_and(|distance| distance < EVENTS_PER_FRAME)
}

/// Freeing a million rows takes longer than a frame too.
fn discard(cursor: Option<Cursor>) {
    if let Some(cursor) = cursor.filter(|cursor| cursor.state.rows() > MAX_CHECKPOINT_ROWS / 10) {
        thread::spawn(|| drop(cursor));
    }
}
