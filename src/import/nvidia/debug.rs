//! `NVCOMPILER_ACC_DEBUG`: the runtime's own calls, as `pgi_uacc_NAME(key=value,…)[ returns HEX]`.
//! Calls and keys vary between versions, so whatever is unknown is passed over.

use super::RUNTIME;
use crate::catalog::{SiteId, VarId};
use crate::event::{DeviceId, Row};
use crate::import::complaint::request_bytes;
use crate::import::formats::{Format, Line};
use crate::import::log::{Log, Topic};
use crate::import::scan::*;
use crate::model::{Direction, MappingKind};
use rustc_hash::FxHashMap;

const FORMAT: &str = "DEBUG";

#[derive(Default)]
pub struct Debug {
    device: DeviceId,
    /// The file and function of the latest directive. Its items give only a line.
    file: String,
    function: String,
    /// The host address of the mirror whose allocation has begun.
    mirrored: Option<u64>,
    /// Host addresses by device address.
    hosts: FxHashMap<(DeviceId, u64), u64>,
}

impl Format for Debug {
    const MARKS: &[&str] = &["pgi_uacc_", "dev:0x"];

    fn read(&mut self, line: &Line, log: &mut Log) {
        match line.text.strip_prefix("pgi_uacc_") {
            // A back trace names these functions too, but with their underscores.
            Some(_) if line.before.ends_with('_') => None,
            Some(call) => self.call(call, log),
            None => self.mapping(line.word_before(""), line.text, log),
        };
    }
}

/// The value of the last `key=`. A name may hold commas, but not an equals sign.
fn value<'a>(arguments: &'a str, key: &str) -> Option<&'a str> {
    let starts_key = |at: &usize| arguments[..*at].ends_with([',', '(', ' ']);
    let rest =
        &arguments[arguments.rmatch_indices(key).map(|(at, _)| at).find(starts_key)? + key.len()..];
    let end = match rest.find('=') {
        Some(next) => rest[..next].rfind(',')?,
        None => rest.rfind(')').unwrap_or(rest.len()),
    };
    Some(rest[..end].trim())
}

fn number<T: TryFrom<u64>>(arguments: &str, key: &str) -> Option<T> {
    decimal(value(arguments, key)?.trim_start_matches('-'))
}

impl Debug {
    fn call(&mut self, call: &str, log: &mut Log) -> Option<()> {
        let (name, arguments) = call.split_at(call.find('(').filter(|_| has(call, "="))?);
        log.record();
        if let Some(device) = number::<DeviceId>(arguments, "devid=").and_then(|n| n.checked_sub(1))
        {
            self.device = device;
        }
        log.device(self.device, RUNTIME, None);
        if let Some(file) = value(arguments, "file=") {
            file.clone_into(&mut self.file);
            value(arguments, "function=").unwrap_or_default().clone_into(&mut self.function);
        }
        let line = number(arguments, "lineno=").or_else(|| number(arguments, "line="));
        let is = |prefix| name.starts_with(prefix);
        if is("computestart") && log.reports(Topic::Kernels, FORMAT) {
            let site = self.site(line, log);
            log.kernel(site, self.device);
        } else if (is("dataup") || is("datadown")) && !has(name, "done") && !has(name, "start") {
            let bytes =
                request_bytes(arguments).filter(|_| log.reports(Topic::Transfers, FORMAT))?;
            let direction = if is("dataup") { Direction::Upload } else { Direction::Download };
            let (site, var) = (self.site(line, log), variable(arguments, log));
            log.transfer(site, self.device, direction, var, bytes);
        } else if is("mirror_alloc") {
            self.mirror(arguments, line, log)?;
        } else if is("mirror_dealloc") || is("free") {
            let address = value(arguments, "ptr=").or_else(|| value(arguments, "devptr="));
            self.release(hex(address?)?, line, log);
        }
        Some(())
    }

    fn site(&self, line: Option<u32>, log: &mut Log) -> SiteId {
        line.map_or(SiteId::UNKNOWN, |line| log.site(&self.file, line, &self.function))
    }

    /// One allocation takes two lines: the call, and then its result. `size` counts elements.
    fn mirror(&mut self, arguments: &str, line: Option<u32>, log: &mut Log) -> Option<()> {
        let Some((arguments, result)) = around(arguments, " returns ") else {
            self.mirrored = value(arguments, "hosthandle=").and_then(hex).filter(|&host| host != 0);
            return None;
        };
        let bytes =
            number::<u64>(arguments, "size=")?.checked_mul(number(arguments, "elemsize=")?)?;
        let row = Row {
            host: self.mirrored.take().unwrap_or_else(|| log.key()),
            bytes,
            var: variable(arguments, log),
            kind: MappingKind::Mirror,
            ..Row::default()
        };
        self.map(row, hex(result)?, line, log);
        Some(())
    }

    /// `map    dev:0x20 host:0x10 size:80 offset:0  (line:7 name:x)`, and its `unmap`.
    fn mapping(&mut self, verb: &str, text: &str, log: &mut Log) -> Option<()> {
        let (address, host) = (hex_after(text, "dev:")?, hex_after(text, " host:")?);
        let (bytes, line) = (decimal_after(text, " size:")?, decimal_after(text, "(line:"));
        log.record();
        log.device(self.device, RUNTIME, None);
        if verb == "unmap" {
            self.release(address, line, log);
        } else if verb == "map" && log.reports(Topic::Rows, FORMAT) {
            let name = after(text, " name:").and_then(|rest| rest.rsplit_once(')'));
            let var = name.map_or(VarId::UNKNOWN, |(name, _)| log.variable(name));
            // A mirror is entered in the table just after its allocation.
            if !self.hosts.contains_key(&(self.device, address)) {
                self.map(Row { host, bytes, var, ..Row::default() }, address, line, log);
            }
        }
        Some(())
    }

    fn map(&mut self, row: Row, address: u64, line: Option<u32>, log: &mut Log) {
        self.hosts.insert((self.device, address), row.host);
        let site = self.site(line, log);
        log.map(site, Row { device: self.device, device_address: Some(address), ..row });
    }

    fn release(&mut self, address: u64, line: Option<u32>, log: &mut Log) {
        if let Some(host) = self.hosts.remove(&(self.device, address)) {
            let site = self.site(line, log);
            log.unmap(site, self.device, host);
        }
    }
}

fn variable(arguments: &str, log: &mut Log) -> VarId {
    log.variable(value(arguments, "name=").unwrap_or_default())
}
