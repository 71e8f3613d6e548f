//! The variables that have one address for the whole run, wherever they are declared.

use super::{DebugInfo, Die, Reader, Unit};
use gimli::constants as dw;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub(in crate::symbols) struct Global {
    pub die: Die,
    /// As it was linked.
    pub address: u64,
}

#[derive(Default)]
pub(in crate::symbols) struct Globals {
    /// In order of address.
    pub all: Vec<Global>,
    by_name: FxHashMap<&'static str, Vec<Global>>,
}

fn fixed_address(unit: &Unit, expression: gimli::Expression<Reader>) -> Option<u64> {
    let mut operations = expression.operations(unit.raw.encoding());
    let address = match operations.next().ok()?? {
        gimli::Operation::Address { address } => address,
        gimli::Operation::AddressIndex { index } => unit.dwarf.address(&unit.raw, index).ok()?,
        _ => return None,
    };
    // The members of a common block are offsets from it, and the linker's discards are at 0.
    match (operations.next().ok()?, operations.next().ok()?) {
        _ if address == 0 => None,
        (None, _) => Some(address),
        (Some(gimli::Operation::PlusConstant { value }), None) => address.checked_add(value),
        _ => None,
    }
}

impl Globals {
    pub(super) fn index(debug: &'static DebugInfo) -> Self {
        let mut globals = Self::default();
        for unit in (0..debug.units.all.len()).filter_map(|index| debug.units.get(index, false)) {
            // A damaged unit gives what comes before the damage.
            let _ = globals.add_unit(debug, unit);
        }
        globals.all.sort_by_key(|global| global.address);
        for global in &globals.all {
            if let Some(name) = global.die.name() {
                globals.by_name.entry(name).or_default().push(*global);
            }
        }
        globals.all.dedup_by_key(|global| global.address);
        globals
    }

    fn add_unit(&mut self, debug: &'static DebugInfo, unit: &'static Unit) -> gimli::Result<()> {
        let mut entries = unit.raw.entries_raw(None)?;
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(abbreviation.attributes())?;
            if abbreviation.tag() == dw::DW_TAG_variable {
                let die = Die { debug, unit, offset, tag: dw::DW_TAG_variable };
                let location = die.own(dw::DW_AT_location).and_then(|value| value.exprloc_value());
                let address = location.and_then(|location| fixed_address(unit, location));
                self.all.extend(address.map(|address| Global { die, address }));
            }
        }
        Ok(())
    }

    pub fn named(&self, name: &str) -> &[Global] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// The last one that begins at or before an address.
    pub fn before(&self, address: u64) -> Option<Global> {
        self.all[..self.all.partition_point(|global| global.address <= address)].last().copied()
    }
}
