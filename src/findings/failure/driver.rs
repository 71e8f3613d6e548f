//! Errors that the driver returns to a program. It may well cope with one, so only a kernel's
//! fault is an error at once; any other becomes one if the program then ends badly.

use super::{ProcessState, out_of_memory};
use crate::catalog::VarId;
use crate::event::{self, Caller, Driver, DriverCall, Exit, Object, Route, Stream, Verb};
use crate::findings::evidence::recent::Action;
use crate::findings::{Context, Finding, Findings, Kind, Severity};
use crate::model::Moment;
use crate::runtime_text::RuntimeError;
use serde::{Deserialize, Serialize};

const MAX_SUSPECTS: usize = 4;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Launch {
    at: Moment,
    name: VarId,
    stream: Stream,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DriverErrors {
    /// The launches that nothing has waited for, one to a place, the latest last.
    suspects: Vec<Launch>,
    /// The first failure since the program last did any work.
    unrecovered: Option<Finding>,
}

/// The handles of the default streams are all below this.
const OWN_STREAMS: Stream = 3;

impl ProcessState {
    pub(super) fn driver_call(&mut self, event: &Driver, context: &Context, found: &mut Findings) {
        let DriverErrors { suspects, unrecovered } = &mut self.driver;
        let mut finished = |stream: Stream| {
            suspects.retain(|launch| {
                launch.stream != stream && launch.stream.max(stream) >= OWN_STREAMS
            });
        };
        match event.call {
            DriverCall::Failed(ref failure) => {
                return self.driver_error(event, failure, context, found);
            }
            DriverCall::Control { verb: Verb::Synchronize, object: Object::Stream, handle } => {
                finished(handle)
            }
            DriverCall::Copy { route: Route::Download, stream: None, .. } => finished(0),
            DriverCall::Control { verb: Verb::Synchronize, object: Object::Context, .. } => {
                suspects.clear()
            }
            DriverCall::Launch { name, stream, .. } => {
                suspects.retain(|launch| launch.at.site != context.event.site);
                if suspects.len() == MAX_SUSPECTS {
                    suspects.remove(0);
                }
                suspects.push(Launch { at: context.now(), name, stream });
            }
            _ => {}
        }
        if Action::of_driver(&event.call).is_some() {
            *unrecovered = None;
        }
    }

    pub(super) fn driver_exit(
        &mut self,
        exit: Option<Exit>,
        context: &Context,
        found: &mut Findings,
    ) {
        let Some(exit) = exit else { return };
        // A signal from outside says nothing of how the program was coping.
        let gave_up = match exit {
            Exit::Code(code) => code != 0,
            Exit::Signal(signal) => [libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS].contains(&signal),
        };
        if let Some(mut finding) =
            self.driver.unrecovered.take().filter(|_| gave_up && !self.failed)
        {
            finding
                .notes
                .push("the program did no more work on the device, and then failed".to_owned());
            finding.severity = Severity::Error;
            found.add(finding, context.catalog);
        }
    }

    fn driver_error(
        &mut self,
        event: &Driver,
        error: &event::Failure,
        context: &Context,
        found: &mut Findings,
    ) {
        let headline = format!("`{}` returned {}: {}", error.function, error.name, error.message);
        let mut reported =
            RuntimeError { headline, device: Some(event.device), ..RuntimeError::default() };
        let finding = match error.cause {
            _ if self.failed => return,
            event::Cause::BadFree { .. } => return,
            event::Cause::Fault => {
                self.failed = true;
                return found.add(self.fault(event, reported.headline, context), context.catalog);
            }
            event::Cause::OutOfMemory { bytes, .. } => {
                reported.bytes = Some(bytes).filter(|&bytes| bytes > 0);
                let Some(mut failure) = self.failure(reported, context) else { return };
                failure.at = context.now();
                Finding { severity: Severity::Note, ..out_of_memory::explain(&failure) }
            }
            event::Cause::Other => refusal(event, error, reported.headline, context),
        };
        // Libraries try what may not work, and their attempts are of no interest while they cope.
        let shown = event.caller == Caller::Program
            || finding.kind == Kind::OutOfMemory && self.driver.unrecovered.is_none();
        self.driver
            .unrecovered
            .get_or_insert_with(|| Finding { count: (!shown).into(), ..finding.clone() });
        if shown {
            found.add(finding, context.catalog);
        }
    }

    fn fault(&self, event: &Driver, headline: String, context: &Context) -> Finding {
        let suspects = &self.driver.suspects[..];
        let kernel = |launch: &Launch| {
            let name = context.catalog.name(launch.name);
            name.map_or("a kernel".to_owned(), |name| format!("kernel `{name}`"))
        };
        let culprit = if let [only] = suspects { kernel(only) } else { "a kernel".to_owned() };
        let message = format!("{culprit} faulted on device {}", event.device);
        let mut finding = context.finding(Kind::DeviceFault, Severity::Error, message);
        finding.notes.push(headline);
        if let [only] = suspects {
            finding.relate(context.now(), "the fault was noticed here");
            (finding.site, finding.label) = (only.at.site, "it was launched here".to_owned());
        } else {
            finding.label = "the fault was noticed here".to_owned();
            for launch in suspects.iter().rev() {
                finding.relate(launch.at, format!("{} may have been running", kernel(launch)));
            }
            finding
                .notes
                .push("with CUDA_LAUNCH_BLOCKING=1, the launch at fault reports it".to_owned());
        }
        let dialect = context.process().map(|process| process.dialect).unwrap_or_default();
        finding.notes.extend(self.recent.before(context.model.events, dialect, context.catalog));
        let fix = "look for an index out of bounds, or an argument that points to the host or to freed memory; `compute-sanitizer` names the instruction";
        Finding { fix: Some(fix.to_owned()), ..finding }
    }
}

/// A refused launch, copy or memset leaves wrong data behind, whether the program notices or not.
fn refusal(event: &Driver, error: &event::Failure, headline: String, context: &Context) -> Finding {
    let works = ["cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset"];
    let lost_work = works.iter().any(|start| error.function.starts_with(start));
    let certain = lost_work && event.caller == Caller::Program;
    let severity = if certain { Severity::Warning } else { Severity::Note };
    let message = format!("the driver refused a call: {}", error.message);
    Finding {
        label: "this did nothing".to_owned(),
        notes: vec![headline],
        fix: Some("check the call's arguments, and test what it returns".to_owned()),
        ..context.finding(Kind::RuntimeError, severity, message)
    }
}
