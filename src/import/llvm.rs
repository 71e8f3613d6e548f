//! LLVM's libomptarget: `LIBOMPTARGET_INFO`, and its errors.

use super::formats::{Format, Line};
use super::log::Log;
use crate::catalog::{SiteId, VarId};
use crate::event::{Clause, Construct, DeviceId, Direction, MappingKind, Row, Stated};
use crate::runtime_text::scan::*;
use crate::runtime_text::{Cause, RuntimeError};

const RUNTIME: &str = "libomptarget";
const MAX_ARGUMENTS: usize = 1024;

/// Lines that accompany every error, and say nothing about it.
const BOILERPLATE: [&str; 5] =
    ["Consult ", "Run with", "run with", "LIBOMPTARGET_", "Source location"];

struct Argument {
    clause: Clause,
    var: VarId,
    bytes: u64,
    /// Whether the runtime has dealt with it on entry.
    seen: bool,
}

#[derive(Default)]
pub struct Llvm {
    device: DeviceId,
    site: SiteId,
    construct: Option<Construct>,
    arguments: Vec<Argument>,
    /// A kernel has been entered, and no line has yet said that it ran.
    launch_due: bool,
    dumping: bool,
    /// Rows whose counts have fallen to zero. Not every level of logging reports their removal.
    spent: Vec<(DeviceId, u64)>,
}

impl Format for Llvm {
    const MARKS: &[&str] = &[
        "omptarget ",
        "Launching kernel ",
        "PluginInterface",
        "AMDGPU fatal error",
        "AMDGPU error: ",
        "CUDA error: ",
        "OFFLOAD ERROR: ",
    ];

    fn read(&mut self, line: &Line, log: &mut Log) {
        if let Some(rest) = line.text.strip_prefix("omptarget device ") {
            self.information(rest, log);
        } else if line.text.starts_with("Launching kernel ") {
            if let Some(device) = between(line.before, "device ", " info:").and_then(decimal) {
                self.launched(device, log);
            }
        } else {
            self.error(line, log);
        }
    }

    fn flush(&mut self, log: &mut Log) {
        self.end_dump(log);
        self.launch(log);
        for (device, host) in self.spent.drain(..) {
            if log.row(device, host).is_some_and(|row| is_spent(&row)) {
                log.unmap(self.site, device, host);
            }
        }
    }
}

fn is_spent(row: &Row) -> bool {
    (row.structured, row.dynamic) == (Some(0), Some(0)) && !row.permanent
}

/// Reads `file:line:column`.
fn site_of(place: &str, log: &mut Log) -> SiteId {
    let place = place.trim_end_matches(':').rsplit_once(':').and_then(|(p, _)| file_and_line(p));
    let known = place.filter(|(file, _)| *file != "unknown");
    known.map_or(SiteId::UNKNOWN, |(file, line)| log.site(file, line, ""))
}

/// Sets a row's counts from their text. `INF` marks data that no count removes.
fn set_counts(row: &mut Row, dynamic: &str, hold: Option<&str>) {
    row.permanent = dynamic.starts_with("INF");
    row.dynamic = decimal(dynamic).or(row.permanent.then_some(0));
    // Versions before `ompx_hold` have the one count.
    row.structured = hold.map_or(Some(0), decimal);
}

impl Llvm {
    fn information(&mut self, rest: &str, log: &mut Log) -> Option<()> {
        let (device, mut text) = (decimal(rest)?, after(rest, " info: ")?);
        // The prefix is written apart from the text, so threads and ranks can stack them.
        while text.starts_with("omptarget device ") || text.starts_with("Libomptarget device ") {
            text = after(text, " info: ")?;
        }
        log.record();
        log.uses_openmp();
        // Every dump covers all the devices, in use or not.
        if !text.ends_with("table empty") {
            log.device(device, RUNTIME, None);
        }
        if text.starts_with("0x") {
            return self.dumped_row(device, text, log);
        } else if text.starts_with("Host Ptr") {
            return None;
        }
        self.end_dump(log);
        let (verb, rest) = text.split_once(' ').unwrap_or((text, ""));
        match verb {
            "Entering" | "Exiting" | "Updating" => self.directive(device, text, log),
            "Creating" => self.created(device, rest, log)?,
            "Mapping" => self.found(device, rest, log)?,
            "Copying" => self.copied(device, rest, log)?,
            "Removing" => {
                self.launch(log);
                let row = log.row(device, hex_after(rest, "HstPtrBegin=")?)?;
                log.unmap(self.site, device, row.host);
            }
            "Launching" => self.launched(device, log),
            "OpenMP" => {
                self.flush(log);
                (self.device, self.dumping) = (device, true);
                log.begin_dump();
            }
            _ => self.argument(text, log)?,
        }
        Some(())
    }

    fn directive(&mut self, device: DeviceId, text: &str, log: &mut Log) {
        self.flush(log);
        let place = after(text, " at ").and_then(|rest| rest.rsplit_once(" with "));
        self.site = place.map_or(SiteId::UNKNOWN, |(place, _)| site_of(place, log));
        self.launch_due = text.starts_with("Entering OpenMP kernel");
        // The log words `enter data` and `exit data` as it does the ends of a `target data`.
        self.construct = Some(match self.launch_due {
            true => Construct::Kernel,
            false if text.starts_with("Updating") => Construct::Update,
            false => Construct::Data,
        });
        self.device = device;
        self.arguments.clear();
    }

    /// `tofrom(y[0:n])[800] (implicit)`.
    fn argument(&mut self, text: &str, log: &mut Log) -> Option<()> {
        let (clause, rest) = text.split_once('(')?;
        let clause = match clause {
            "tofrom" => Clause::Copy,
            "to" => Clause::CopyIn,
            "from" => Clause::CopyOut,
            "alloc" | "use_address" => Clause::Create,
            _ => return None,
        };
        let (name, size) = rest.rsplit_once(")[")?;
        if self.arguments.len() < MAX_ARGUMENTS {
            let (var, bytes) = (log.variable(name), decimal(size)?);
            self.arguments.push(Argument { clause, var, bytes, seen: false });
        }
        Some(())
    }

    /// The construct and clause behind a change to the counts of `bytes` of a variable.
    fn cause(&mut self, var: VarId, bytes: u64) -> Option<(Construct, Clause)> {
        let fitting = self.arguments.iter_mut().filter(|argument| argument.bytes == bytes);
        let argument = fitting.min_by_key(|argument| (argument.var != var, argument.seen))?;
        argument.seen = true;
        Some((self.construct?, argument.clause))
    }

    /// The fields that `Creating new map entry` and `Mapping exists` share.
    fn row(device: DeviceId, text: &str, log: &mut Log) -> Option<Row> {
        let host = after(text, "HstPtrBegin=")?;
        let address = after(host, "TgtPtrBegin=")?;
        let size = after(address, "Size=")?;
        let mut row = Row {
            device,
            host: hex(host)?,
            bytes: decimal(size)?,
            device_address: hex(address),
            var: after(size, "Name=").map_or(VarId::UNKNOWN, |name| log.variable(name)),
            ..Row::default()
        };
        if let Some(counts) = after(size, "RefCount=") {
            set_counts(&mut row, counts, after(counts, "HoldRefCount="));
        }
        Some(row)
    }

    fn created(&mut self, device: DeviceId, text: &str, log: &mut Log) -> Option<()> {
        let row = Self::row(device, text, log)?;
        log.map(self.site, Row { by: self.cause(row.var, row.bytes), ..row });
        Some(())
    }

    fn found(&mut self, device: DeviceId, text: &str, log: &mut Log) -> Option<()> {
        let asked = Self::row(device, text, log)?;
        let known = log.row(device, asked.host);
        let Row { structured, dynamic, permanent, .. } = asked;
        let unknown = (asked.bytes > 0).then_some(with_kind(asked));
        let row = Row { structured, dynamic, permanent, ..known.or(unknown)? };
        if known == Some(row) {
            return None;
        }
        if known.is_some_and(|old| row.dynamic < old.dynamic || row.structured < old.structured) {
            self.launch(log);
        }
        if is_spent(&row) && self.spent.len() < MAX_ARGUMENTS {
            self.spent.push((device, row.host));
        }
        let var = if asked.var == VarId::UNKNOWN { row.var } else { asked.var };
        log.count(self.site, Row { by: self.cause(var, asked.bytes), ..row });
        Some(())
    }

    fn copied(&mut self, device: DeviceId, text: &str, log: &mut Log) -> Option<()> {
        let direction = match text.strip_prefix("data from ")? {
            rest if rest.starts_with("host to device") => Direction::Upload,
            rest if rest.starts_with("device to host") => Direction::Download,
            _ => return None,
        };
        let size = after(text, "Size=")?;
        // That one is the plug-in's own block of launch parameters.
        let name = after(size, "Name=").filter(|name| *name != "KernelLaunchEnv")?;
        if direction == Direction::Download {
            self.launch(log);
        }
        let var = log.variable(name);
        log.transfer(self.site, device, direction, var, decimal(size)?);
        Some(())
    }

    fn launched(&mut self, device: DeviceId, log: &mut Log) {
        log.record();
        log.uses_openmp();
        log.device(device, RUNTIME, None);
        self.launch_due = false;
        log.kernel(self.site, device);
    }

    /// Counts the kernel that was entered, where the plug-in's own line is not in the log.
    fn launch(&mut self, log: &mut Log) {
        if std::mem::take(&mut self.launch_due) {
            log.kernel(self.site, self.device);
        }
    }

    /// `HOST TARGET SIZE DYNAMIC [HOLD] NAME at PLACE`, where the place is the declaration's.
    fn dumped_row(&mut self, device: DeviceId, text: &str, log: &mut Log) -> Option<()> {
        let mut rest = text.rsplit_once(" at ").map_or(text, |(columns, _)| columns);
        let mut column = || {
            let (column, others) = rest.trim_ascii_start().split_once(' ')?;
            let numeric = column == "INF" || column.starts_with(|c: char| c.is_ascii_digit());
            numeric.then(|| rest = others).map(|()| column)
        };
        let (host, device_address) = (hex(column()?)?, hex(column()?));
        let mut row =
            Row { device, host, device_address, bytes: decimal(column()?)?, ..Row::default() };
        set_counts(&mut row, column()?, column());
        row.var = log.variable(rest);
        log.list(SiteId::UNKNOWN, with_kind(row));
        Some(())
    }

    fn end_dump(&mut self, log: &mut Log) {
        if std::mem::take(&mut self.dumping) {
            log.end_dump(self.device);
        }
    }

    fn error(&mut self, line: &Line, log: &mut Log) {
        let text = line
            .text
            .strip_prefix("PluginInterface")
            .map_or(line.text, |rest| rest.trim_start_matches(['"', ' ']));
        let own = text.starts_with("omptarget ") || text.len() < line.text.len();
        let kind = text.strip_prefix("omptarget ").or(text.strip_prefix("AMDGPU ")).unwrap_or(text);
        let reported = || RuntimeError::read(line.text);
        if kind.starts_with("fatal error ") {
            self.flush(log);
            log.verdict(line.text);
            let site = site_of(line.word_before("Lib"), log);
            log.locate(site);
        } else if kind.starts_with("error: ") && BOILERPLATE.iter().any(|advert| has(kind, advert))
        {
            return log.recognise();
        } else if own && kind.starts_with("error: ") {
            self.launch(log);
            log.preface(line.text);
        } else if own && kind.starts_with("message: ") && reported().cause != Cause::Other {
            self.launch_due = false;
            log.preface(line.text);
            self.name_refused(reported().bytes, log);
        } else if !own && !has(text, " info: ") && reported().cause != Cause::Other {
            // Programs print such lines too, so only a known cause counts, and no dialect follows.
            self.launch(log);
            return log.preface(line.text);
        } else {
            return;
        }
        log.uses_openmp();
        log.locate(self.site);
    }

    /// Errors give an address and a size. The name is that of the one argument left of that size.
    fn name_refused(&self, bytes: Option<u64>, log: &mut Log) {
        let mut left = self.arguments.iter().filter(|a| !a.seen && Some(a.bytes) == bytes);
        if let (Some(argument), None) = (left.next(), left.next()) {
            log.state(self.site, Stated::Refused { device: self.device, var: argument.var });
        }
    }
}

/// A row with no limit to its count is a `declare target` variable.
fn with_kind(row: Row) -> Row {
    Row { kind: if row.permanent { MappingKind::Mirror } else { row.kind }, ..row }
}
