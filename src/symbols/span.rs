//! Variables as stretches of memory, and the steps from one to its elements and members.

use super::dwarf::{Die, Field, Form, Location, Machine, Type};
use crate::catalog::{Language, Role};
use gimli::constants as dw;
use std::rc::Rc;

/// How many pointers and wrappers are followed from a variable to its data.
const MAX_HOPS: usize = 8;

/// The variable that a span was reached from.
pub(super) struct Root<'a> {
    pub die: Die,
    pub address: Option<u64>,
    pub machine: Machine<'a>,
    pub language: Option<Language>,
}

impl Root<'_> {
    pub fn is_fortran(&self) -> bool {
        self.language == Some(Language::Fortran)
    }

    pub fn is_parameter(&self) -> bool {
        self.die.tag == dw::DW_TAG_formal_parameter
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub lower: Option<i64>,
    pub extent: Option<u64>,
    /// In bytes.
    pub stride: Option<i64>,
}

/// The data of a variable or of a part of one. Optimisation may have lost any of its numbers.
#[derive(Clone)]
pub(super) struct Span<'a> {
    pub name: String,
    pub root: Rc<Root<'a>>,
    pub role: Role,
    /// `Some(0)` for what is not allocated.
    pub start: Option<u64>,
    pub element: Option<&'static Type>,
    /// Fastest-varying first.
    pub axes: Vec<Axis>,
    /// The size, where the axes do not give it.
    size: Option<u64>,
    /// The address and size of the pointer or descriptor that leads here.
    pub slot: Option<(u64, u64)>,
    /// Whether it is the target of a pointer or a dummy argument, and so may have another name.
    pub borrowed: bool,
    /// Whether it is the target of a C pointer, whose slowest axis is then of unknown length.
    pub is_pointee: bool,
    /// The number of elements and members between it and its root.
    pub depth: u32,
}

impl<'a> Span<'a> {
    pub fn of(name: &str, die: Die, at: Option<Location>, machine: Machine<'a>) -> Self {
        let address = at.and_then(Location::address);
        let root = Rc::new(Root { die, address, machine, language: die.language() });
        let span = Self {
            name: name.to_owned(),
            borrowed: root.is_parameter() && root.is_fortran(),
            root,
            role: Role::Data,
            start: None,
            element: None,
            axes: Vec::new(),
            size: None,
            slot: None,
            is_pointee: false,
            depth: 0,
        };
        span.open(die.ty(), at, 0)
    }

    /// Follows a value of type `ty` to its data.
    fn open(mut self, ty: Option<&'static Type>, at: Option<Location>, hops: usize) -> Self {
        let machine = &self.root.machine;
        let address = at.and_then(Location::address);
        (self.start, self.element) = (address, ty);
        let Some(ty) = ty.filter(|_| hops < MAX_HOPS) else { return self };
        match &ty.form {
            Form::Reference | Form::Pointer => {
                let target = at.and_then(|at| machine.read(at, 8));
                (self.slot, self.borrowed) = (address.map(|at| (at, 8)).or(self.slot), true);
                if self.root.is_fortran() || matches!(ty.form, Form::Reference) {
                    return self.open(ty.die.ty(), target.map(Location::Memory), hops + 1);
                }
                (self.start, self.is_pointee) = (target, true);
                self.add_axes(ty.die.ty(), None);
                let stride = self.bytes().map(|bytes| bytes as i64);
                self.axes.push(Axis { lower: Some(0), extent: None, stride });
            }
            Form::Array { described: true, .. } => {
                let data = machine.dynamic(ty.die, dw::DW_AT_data_location, address);
                let is_false = |name| machine.dynamic(ty.die, name, address) == Some(0);
                let absent = is_false(dw::DW_AT_allocated) || is_false(dw::DW_AT_associated);
                self.start = if absent { Some(0) } else { data.map(|data| data as u64) };
                self.slot = address.zip(ty.bytes);
                self.borrowed |= !ty.die.has(dw::DW_AT_allocated);
                self.add_axes(Some(ty), address.filter(|_| !absent));
            }
            Form::Array { .. } => self.add_axes(Some(ty), address),
            Form::Record(fields) if ty.is_class() => {
                let data = fields.first().map(|data| data.ty);
                let span = self.open(data, at, hops + 1);
                return Self { slot: address.zip(ty.bytes), ..span };
            }
            Form::Record(_) => return self.open_container(ty, address),
            Form::Scalar(_) => {}
        }
        self
    }

    /// A C++ vector, array or smart pointer stands for its contents.
    fn open_container(mut self, ty: &'static Type, address: Option<u64>) -> Self {
        let template = ty.die.name().and_then(|name| name.split_once('<'));
        let Some((kind @ ("vector" | "array" | "unique_ptr" | "shared_ptr"), _)) = template else {
            return self;
        };
        let Some((offset, inner)) = contents(ty) else { return self };
        let at = address.map(|address| address.wrapping_add(offset));
        let borrowed = self.borrowed;
        self = self.open(Some(inner), at.map(Location::Memory), MAX_HOPS - 1);
        if kind == "vector" {
            let end = at.and_then(|at| self.root.machine.stopped.word(at.wrapping_add(8)));
            let bytes = end.zip(self.start).and_then(|(end, start)| end.checked_sub(start));
            if let Some(axis) = self.axes.last_mut() {
                axis.extent =
                    bytes.zip(axis.stride).and_then(|(all, one)| all.checked_div(one as u64));
            }
        }
        if self.is_pointee {
            (self.slot, self.is_pointee) = (address.zip(ty.bytes), kind != "vector");
        }
        Self { borrowed, ..self }
    }

    /// Takes the element and the dimensions of `ty`, which may be an array of arrays.
    fn add_axes(&mut self, ty: Option<&'static Type>, object: Option<u64>) {
        let Some(Form::Array { element, ranges, .. }) = ty.map(|ty| &ty.form) else {
            self.element = ty;
            return;
        };
        self.add_axes(Some(element), None);
        for &range in ranges {
            let value = |name| self.root.machine.dynamic(range, name, object);
            let default = i64::from(self.root.is_fortran());
            let given = range.has(dw::DW_AT_lower_bound);
            let lower = if given { value(dw::DW_AT_lower_bound) } else { Some(default) };
            let between = || value(dw::DW_AT_upper_bound)?.checked_sub(lower?)?.checked_add(1);
            let extent = value(dw::DW_AT_count).or_else(between).map(|count| count.max(0) as u64);
            // Until an assumed-shape array is used, gfortran may leave its stride at zero.
            let stride = value(dw::DW_AT_byte_stride).filter(|&stride| stride != 0);
            let stride = stride.or_else(|| self.bytes()?.try_into().ok());
            self.axes.push(Axis { lower, extent, stride });
        }
    }

    /// From the first element to the end of the last.
    pub fn bytes(&self) -> Option<u64> {
        if self.axes.iter().any(|axis| axis.extent == Some(0)) {
            return Some(0);
        }
        self.axes.iter().try_fold(self.size.or(self.element?.bytes)?, |bytes, axis| {
            bytes.checked_add((axis.extent? - 1).checked_mul(axis.stride?.try_into().ok()?)?)
        })
    }

    /// Whether an offset into it can be turned into subscripts.
    pub fn is_dense(&self) -> bool {
        let mut step = self.element.and_then(|element| element.bytes);
        self.axes.iter().all(|axis| {
            let fits =
                axis.lower.is_some() && step.is_some() && axis.stride == step.map(|s| s as i64);
            step = step.zip(axis.extent).and_then(|(step, extent)| step.checked_mul(extent));
            fits
        })
    }

    /// How far it can be taken to go: its size, or else that of the heap block that it begins.
    pub fn reach(&self) -> Option<u64> {
        self.bytes().or_else(|| self.root.machine.stopped.heap_block(self.start?))
    }

    pub fn holds(&self, address: u64) -> bool {
        let offset = self.start.filter(|&start| start != 0).and_then(|s| address.checked_sub(s));
        offset.is_some_and(|offset| offset == 0 || self.reach().is_some_and(|reach| offset < reach))
    }

    pub fn slot_holds(&self, address: u64) -> bool {
        self.slot.is_some_and(|(start, bytes)| address.wrapping_sub(start) < bytes)
    }

    /// Makes it a stand-in for another variable, as a kernel's copy of one is.
    pub fn standing_for(self, other: &Self) -> Self {
        let root = Rc::new(Root { die: other.root.die, ..*self.root });
        Self { root, borrowed: other.borrowed, ..self }
    }

    /// The pointer or descriptor that leads to it.
    pub fn descriptor(&self) -> Option<Self> {
        let (start, bytes) = self.slot?;
        Some(Self {
            role: Role::Descriptor,
            start: Some(start),
            size: Some(bytes),
            axes: Vec::new(),
            element: None,
            slot: None,
            is_pointee: false,
            ..self.clone()
        })
    }

    /// The offset of an element, given subscripts that are fastest-varying first. Those that are
    /// missing, as in C's `a[i]` of two dimensions, are the fastest.
    pub fn offset_of(&self, subscripts: &[Option<i64>]) -> Option<i64> {
        let axes = &self.axes[self.axes.len().checked_sub(subscripts.len())?..];
        axes.iter().zip(subscripts).try_fold(0_i64, |sum, (axis, subscript)| {
            let steps = subscript.map_or(Some(0), |index| index.checked_sub(axis.lower?))?;
            let offset = if steps == 0 { 0 } else { steps.checked_mul(axis.stride?)? };
            sum.checked_add(offset)
        })
    }

    /// The subscripts of the element that is `index`th in memory.
    pub fn subscripts(&self, mut index: u64) -> Option<Vec<i64>> {
        let last = self.axes.len().saturating_sub(1);
        let subscripts = self.axes.iter().enumerate().map(|(position, axis)| {
            let extent = if position == last { u64::MAX } else { axis.extent? };
            let own = index.checked_rem(extent)?;
            index /= extent;
            axis.lower?.checked_add_unsigned(own)
        });
        subscripts.collect()
    }

    /// One element, or with `None` any element, at an unknown address.
    pub fn at(&self, subscripts: Option<&[i64]>) -> Self {
        let known: Option<Vec<_>> = subscripts.map(|all| all.iter().copied().map(Some).collect());
        let shown = subscripts.unwrap_or(&[]).iter().map(i64::to_string);
        let name = match self.root.is_fortran() {
            _ if self.axes.is_empty() => self.name.clone(),
            true => format!("{}({})", self.name, shown.collect::<Vec<_>>().join(",")),
            false => format!("{}[{}]", self.name, shown.rev().collect::<Vec<_>>().join("][")),
        };
        let offset = known.and_then(|all| self.offset_of(&all));
        let start =
            self.start.filter(|&s| s != 0).zip(offset).and_then(|(s, o)| s.checked_add_signed(o));
        self.part(name, self.element, start)
    }

    /// A member of a single record, or of the first that a C pointer points to.
    pub fn member(&self, offset: u64, field: &Field) -> Self {
        let selector = match (self.root.is_fortran(), self.is_pointee) {
            (true, _) => "%",
            (false, true) => "->",
            (false, false) => ".",
        };
        let name = match self.name.as_str() {
            // The insides of the C++ library mean nothing to its users.
            _ if field.name.starts_with("_M_") => self.name.clone(),
            "this" if !self.root.is_fortran() => field.name.to_owned(),
            owner => format!("{owner}{selector}{}", field.name),
        };
        let start = self.start.filter(|&start| start != 0).and_then(|s| s.checked_add(offset));
        self.part(name, Some(field.ty), start)
    }

    fn part(&self, name: String, ty: Option<&'static Type>, start: Option<u64>) -> Self {
        let root = self.root.clone();
        let (axes, depth) = (Vec::new(), self.depth + 1);
        let part =
            Self { name, root, axes, depth, size: None, slot: None, is_pointee: false, ..*self };
        part.open(ty, start.map(Location::Memory), 0)
    }
}

/// The member of a container of libstdc++ or libc++ that holds or points to its elements.
fn contents(container: &'static Type) -> Option<(u64, &'static Type)> {
    const NAMES: [&str; 7] =
        ["_M_start", "_M_elems", "_M_head_impl", "_M_ptr", "__begin_", "__elems_", "__ptr_"];
    container.fields().iter().find_map(|field| {
        let is_it = NAMES.contains(&field.name)
            && matches!(field.ty.form, Form::Pointer | Form::Array { .. });
        let (offset, ty) = if is_it { (0, field.ty) } else { contents(field.ty)? };
        Some((field.offset.wrapping_add(offset), ty))
    })
}
