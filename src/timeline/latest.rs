//! Which of a folder's traces are its latest job's, and which an earlier job has left behind.

use super::{Cursor, Input};
use crate::event::Run;
use crate::trace::Reader;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

/// The inputs without the earlier jobs' traces, and the names of those.
pub fn latest_jobs(inputs: Vec<Input>) -> (Vec<Input>, Vec<String>) {
    let several = inputs.len() > 1;
    let read = |input: &Input| (several && input.in_folder).then(|| read_run(input)).flatten();
    let runs: Vec<_> = inputs.iter().map(|input| read(input).unwrap_or_default()).collect();
    let earlier = earlier_traces(inputs.iter().zip(&runs));
    let names = earlier.iter().map(|&index| inputs[index].name()).collect();
    let kept =
        inputs.into_iter().enumerate().filter(|(index, _)| earlier.binary_search(index).is_err());
    (kept.map(|(_, input)| input).collect(), names)
}

fn read_run(input: &Input) -> Option<Run> {
    let reader = Reader::open(&input.path).ok()?;
    let mut cursor = Cursor::start(&reader);
    cursor.stride(&reader, 1, |_, _| {});
    Some(cursor.state.analysis.model.run)
}

/// The indices, in order, of the traces that belong to an earlier job than their folder's newest.
///
/// Traces that know no job count as one. A file that was named, or whose start is lost, always stays.
pub(super) fn earlier_traces<'a>(traces: impl Iterator<Item = (&'a Input, &'a Run)>) -> Vec<usize> {
    let in_folders =
        traces.enumerate().filter(|(_, (input, run))| input.in_folder && run.began.is_some());
    let mut newest_first: Vec<_> = in_folders.collect();
    newest_first.sort_by_key(|(_, (_, run))| Reverse(run.began));
    let (mut folders, mut earlier) = (FxHashMap::default(), Vec::new());
    for (index, (input, run)) in newest_first {
        let (newest, ranks) =
            folders.entry(input.path.parent()).or_insert((run, FxHashSet::default()));
        // Where a launcher names no job, two of one size are told apart by a rank that comes again.
        let unnamed = run.job.filter(|job| job.id.is_none());
        if !run.shares_job_with(newest) || unnamed.is_some_and(|job| !ranks.insert(job.rank)) {
            earlier.push(index);
        }
    }
    earlier.sort_unstable();
    earlier
}
