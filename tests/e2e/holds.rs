//! The handle by which a front end holds, steps and reads a live program.

use crate::support::*;
use accscope::event::Exit;
use accscope::record::live::{Held, Live, Reason, Side, Stops};
use accscope::record::{Config, Options, RunSink};
use accscope::timeline::Timeline;
use accscope::trace::Writer;
use std::time::Duration;

struct Session {
    live: Live,
    program: Program,
}

impl Session {
    fn start(step: bool, breakpoints: &[&str], arguments: &[&str]) -> Self {
        Self::of("live/steps.c", step, breakpoints, arguments)
    }

    fn of(source: &str, step: bool, breakpoints: &[&str], arguments: &[&str]) -> Self {
        let program = Source::file(source).build();
        let command =
            [program.path(PROGRAM).into()].into_iter().chain(arguments.iter().map(Into::into));
        let config = Config {
            virtual_device: 1,
            checks: 1,
            devices: 1,
            device_memory: 1 << 30,
            ..Config::default()
        };
        let options = Options { command: command.collect(), config, if_untraced: None };
        let stops =
            Stops { step, breakpoints: breakpoints.iter().map(|b| b.parse().unwrap()).collect() };
        let path = program.path(TRACE);
        let writer =
            Writer::new(std::fs::File::create_new(&path).unwrap(), Default::default()).unwrap();
        Self {
            live: Live::start(&options, stops, RunSink::new(writer, None), path).unwrap(),
            program,
        }
    }

    /// The growing trace, once it has reached an event.
    fn timeline(&self, event: u64) -> Timeline {
        let mut timeline = Timeline::open(self.live.trace_path()).unwrap();
        eventually("the event", || {
            timeline.poll(Duration::from_secs(1)).is_ok() && timeline.len() >= event
        });
        timeline
    }

    fn await_hold(&self) -> Held {
        eventually("a hold", || self.live.state().ended || !self.live.state().held.is_empty());
        self.live.state().held.first().expect("the program has ended").clone()
    }

    #[track_caller]
    fn assert_held_at(&self, marker: &str, reason: Reason) {
        let held = self.await_hold();
        let timeline = self.timeline(held.event);
        let site = timeline.events(held.event..held.event + 1)[0].event.site;
        let line = timeline.catalog().site(site).line.map(u64::from);
        assert_eq!((line, held.reason), (Some(self.program.line(marker)), reason));
    }
}

#[test]
fn each_step_is_one_directive() {
    let session = Session::start(true, &[], &[]);
    for marker in ["/* first", "second", "third", "/* fails"] {
        session.assert_held_at(marker, Reason::Step);
        session.live.step();
    }
    assert_eq!(session.await_hold().reason, Reason::Fatal);
}

#[test]
fn breakpoints_hold_at_a_line_and_a_variable() {
    let session = Session::start(false, &["steps.c:16", "v"], &[]);
    for (marker, what) in [("second", "steps.c:16"), ("third", "v")] {
        session.assert_held_at(marker, Reason::Breakpoint(what.to_owned()));
        session.live.resume();
    }
}

#[test]
fn a_failed_program_is_held_for_both_copies_to_be_read() {
    let session = Session::start(false, &[], &[]);
    let held = session.await_hold();
    assert_eq!(held.reason, Reason::Fatal);
    session.timeline(held.event);
    let report = session.program.report(&[TRACE]);
    let row = report.table().iter().find(|row| row["name"] == "u").unwrap();
    let read = |side, field: &str| {
        let address = u64::from_str_radix(&row[field].as_str().unwrap()[2..], 16).unwrap();
        // A read gives up if the recorder's thread is slow to answer.
        let mut bytes = Vec::new();
        eventually("the memory", || {
            bytes = session.live.read(held.process, side, address, 32).unwrap_or_default();
            !bytes.is_empty()
        });
        bytes.as_chunks().0.iter().map(|&bytes| f64::from_ne_bytes(bytes)).collect::<Vec<_>>()
    };
    assert_eq!(read(Side::Host, "host"), [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(read(Side::Device(0), "device_address"), [10.0, 20.0, 30.0, 40.0]);
    assert_eq!(session.live.read(held.process, Side::Host, 8, 8), None);
    assert_eq!(session.live.finish().exit, Some(Exit::Code(1)));
}

#[test]
fn the_program_has_a_terminal_and_can_be_paused() {
    let session = Session::start(false, &[], &["asks"]);
    session.live.resize(100, 30);
    session.live.pause();
    session.live.input(b"21\n");
    session.assert_held_at("/* first", Reason::Step);
    let timeline = session.timeline(session.await_hold().event);
    let output: Vec<u8> = timeline.output().iter().flat_map(|(_, bytes)| bytes.clone()).collect();
    assert_eq!(String::from_utf8(output).unwrap(), "21\r\ntwice 42 on 100x30\r\n");
}

#[test]
fn quitting_kills_a_held_program_unless_it_was_detached() {
    for (detach, exit) in [(false, Exit::Signal(9)), (true, Exit::Code(1))] {
        let session = Session::start(true, &[], &[]);
        session.await_hold();
        if detach {
            session.live.detach();
        }
        assert_eq!(session.live.finish().exit, Some(exit));
    }
}

#[test]
fn a_breakpoint_that_is_never_met_is_pointed_out() {
    let session = Session::start(false, &["drab"], &[]);
    assert_eq!(session.await_hold().reason, Reason::Fatal);
    session.live.resume();
    eventually("the end", || session.live.state().ended);
    let caveats = session.live.finish().written.analysis.model.caveats;
    assert_eq!(caveats, ["no directive met the breakpoint `drab`"]);
}

#[test]
fn a_breakpoint_on_a_finding_holds_where_it_arises() {
    let session = Session::of("../cases/snapshot_no_update.bug.f90", false, &["finding"], &[]);
    session.assert_held_at("logged + sum", Reason::Breakpoint("stale-host".to_owned()));
}

#[test]
fn a_fault_on_either_side_holds_the_program() {
    for case in ["bare_pointer", "device_ptr_on_host"] {
        let session = Session::of(&format!("../cases/{case}.bug.c"), false, &[], &[]);
        assert_eq!(session.await_hold().reason, Reason::Fatal);
        assert_ne!(session.live.finish().exit, Some(Exit::Code(0)));
    }
}
