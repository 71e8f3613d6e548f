//! Runs a program as it is and with one memory, and proves why the two differ.
//!
//! The verdict rests on what the program writes out, and on how it ends: correct programs leave
//! all sorts of things in their scratch arrays. The arrays' values say where to look.

#![forbid(unsafe_code)]

mod activity;
mod files;
mod host;
mod input;
mod noise;
mod output;
mod proof;
mod results;
mod run;
mod search;
mod sections;
mod suspects;
mod trials;

use crate::event::{
    Comparison, Culprit, CulpritKind, DeviceKind, Event, EventKind, Exit, Sink, Verdict,
};
use crate::record::{Options, RunSink};
use crate::values::Parting;
use anyhow::Result;
use noise::Noise;
use output::{Difference, Precision, Reference};
use proof::Baseline;
use run::{Plan, Run, Runner};
use sections::Lengths;
use trials::Trials;

/// The same code gives the same numbers, but for the order of the host's own sums.
const SAME_CODE: f64 = 1e-12;

/// Records the first run into `trace`, and adds the comparison. Returns it, and how that run ended.
pub fn compare(
    options: &Options,
    tolerance: Option<f64>,
    trace: &mut RunSink,
    tell: &(dyn Fn(&str) + Sync),
) -> Result<(Comparison, Option<Exit>)> {
    let mut runner = Runner::new(options, tell)?;
    let own = runner.first(trace)?;
    let (notes, causes) = Default::default();
    let result = Comparison { verdict: Verdict::Same, runs: 0, notes, causes, other_has_nan: true };
    let (trials, overrun) = (Trials::default(), sections::overrun(&own));
    let mut inquiry = Inquiry { runner, own: &own, tolerance, trials, overrun, result };
    if let Err(error) = inquiry.conduct() {
        inquiry.cannot_tell(format!("{error:#}"));
    }
    let Inquiry { runner, mut result, .. } = inquiry;
    let spoilt = runner.files.spoilt.iter();
    result.notes.extend(spoilt.map(|it| {
        format!(
            "{} could not be put back between the runs, and is as the last left it",
            it.display()
        )
    }));
    result.runs = runner.runs;
    let (time, kind) =
        (own.analyser.analysis.model.time, EventKind::Compared(Box::new(result.clone())));
    trace.event(&Event {
        time,
        process: Default::default(),
        thread: 0,
        site: Default::default(),
        kind,
    });
    Ok((result, own.output.exit))
}

struct Inquiry<'a> {
    runner: Runner<'a>,
    /// The run of the program as it is.
    own: &'a Run,
    /// The user's.
    tolerance: Option<f64>,
    trials: Trials,
    /// The sections that a kernel overruns.
    overrun: Lengths,
    result: Comparison,
}

impl Inquiry<'_> {
    fn conduct(&mut self) -> Result<()> {
        let own = self.own;
        if !own.uses(DeviceKind::Gpu)
            && !own.uses(DeviceKind::Virtual)
            && own.activity.absent.is_empty()
        {
            self.cannot_tell(
                "no kernel was seen on a device, so there is nothing to compare".to_owned(),
            );
            return Ok(());
        }
        let plan = Plan::one_memory(own, &self.overrun);
        let one = self.runner.again("with one memory", &plan)?;
        // A kernel runs off a short section with one memory too, and only the checks see which.
        let has_crashed = one.has_crashed();
        if !has_crashed {
            self.inquire(&one)?;
        }
        let diverges = self.result.causes.iter().any(|it| it.kind == CulpritKind::Diverges);
        if (has_crashed || diverges) && self.find_overruns()? {
            self.trials.add(plan, one);
            (self.result.verdict, self.result.causes, self.result.notes) =
                (Verdict::Same, vec![], vec![]);
            let plan = Plan::one_memory(own, &self.overrun);
            let one = self.runner.again("with one memory and whole arrays", &plan)?;
            return self.inquire(&one);
        }
        if has_crashed { self.inquire(&one) } else { Ok(()) }
    }

    /// Returns whether there are any that the first run could not show.
    fn find_overruns(&mut self) -> Result<bool> {
        if self.own.analyser.analysis.model.run.checks {
            return Ok(false);
        }
        let plan = Plan { has_checks: true, ..Plan::default() };
        self.overrun =
            sections::overrun(&self.runner.again("with the checks, to look for overruns", &plan)?);
        Ok(!self.overrun.is_empty())
    }

    /// Holds the first run against one with one memory.
    fn inquire(&mut self, one: &Run) -> Result<()> {
        let own = self.own;
        self.result.other_has_nan = one.history.has_nan;
        let precision =
            Precision { relative: self.tolerance.unwrap_or(SAME_CODE), spares_last_digit: false };
        let reference = Reference::alone(&one.output, precision);
        if reference.agrees(&own.output) {
            return self.compare_with_host(one, None);
        }
        if own.output.has_succeeded() && !one.output.has_succeeded() {
            let ending = one.output.ending();
            self.cannot_tell(format!(
                "with one memory the program fails ({ending}), so it may rely on having two copies"
            ));
            return Ok(());
        }
        if one.has_crashed() {
            // What a crash leaves behind is not the right output, so no rerun could be held to it.
            let note =
                "the program crashes with one memory too, so no copy or wait could be proven";
            self.result.notes.push(note.to_owned());
            return self.compare_with_host(one, None);
        }
        // On the virtual device a kernel is the host's code, and most programs repeat every bit.
        let is_on_gpu = own.uses(DeviceKind::Gpu);
        if !is_on_gpu && self.prove(&Baseline { one, reference, varying: None })? {
            return Ok(());
        }
        let how = "with one memory again, to see what differs from run to run";
        let again = self
            .runner
            .again(how, &Plan { has_fast_clock: true, ..Plan::one_memory(own, &self.overrun) })?;
        let noise = Noise::between(one, &again, self.tolerance);
        let precision = noise.precision.map_or(precision, |it| Precision {
            relative: self.tolerance.unwrap_or(it),
            spares_last_digit: true,
        });
        let reference = Reference { output: &one.output, again: &again.output, precision };
        let verdict = reference.judge(&own.output);
        let is_same = verdict.differences.is_empty();
        let instability = match noise.parting {
            _ if one.output.exit != again.output.exit => Some("in how it ends".to_owned()),
            Some(Parting { states: [state, _], pair, .. }) => {
                Some(format!("first in {} at {}", state.subject(), pair.kernels[0].place))
            }
            None => (is_same
                && (verdict.unstable > 0 || !verdict.left_out.is_empty())
                && verdict.compared == 0)
                .then(|| "in every number that it prints".to_owned()),
        };
        if instability.is_some() {
            return self.compare_with_host(one, instability);
        }
        if verdict.unstable > 0 {
            let (count, all) = (verdict.unstable, verdict.unstable + verdict.compared);
            let what = format!("{count} of the output's {all} numbers and blocks of bytes");
            self.result.notes.push(format!("{what} changed from run to run, and did not count"));
        }
        self.result.notes.extend(verdict.left_out.iter().map(|name| {
            format!("{name} was not compared, since its name or its size changes from run to run")
        }));
        if !is_same {
            self.prove(&Baseline { one, reference, varying: Some(noise.arrays) })?;
        }
        if is_same || is_on_gpu { self.compare_with_host(one, None) } else { Ok(()) }
    }

    fn cannot_tell(&mut self, why: String) {
        if self.result.verdict == Verdict::Same {
            self.result.verdict = Verdict::CannotTell;
        }
        self.result.notes.insert(0, why);
    }

    fn blame(&mut self, cause: Culprit) {
        self.result.verdict = Verdict::Different;
        self.result.causes.push(cause);
    }
}

/// `line 1 of standard output is "total 100"; with one memory, "total 400"`
fn contrast(difference: &Difference, other: &str) -> String {
    format!("{}; {other}, {}", difference.found, difference.expected)
}

/// Where the values first part, in words.
fn describe(parting: &Parting, other: &str) -> String {
    let [own, right] = parting.states[0].summary.contrast(&parting.states[1].summary);
    let (Parting { pair, states: [state, _], .. }, what) = (parting, parting.states[0].subject());
    let place = match parting.is_result {
        true => format!("kernel {} at {}, which leaves {what}", pair.number, pair.kernels[0].place),
        false => format!("the {} at {}, which leaves {what}", state.step.label(), state.place),
    };
    format!("the values first part at {place} with {own}; {other}, {right}")
}
