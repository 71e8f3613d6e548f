//! Types, without their typedefs and qualifiers, as far as naming and showing data needs them.

use super::Die;
use super::die::MAX_LINKS;
use crate::catalog::{Element, Encoding, Language, Member};
use gimli::constants as dw;

/// Bounds the recursion into types that hold other types.
const MAX_NESTING: usize = 64;

pub(in crate::symbols) struct Type {
    pub die: Die,
    /// The typedef that it was first reached through, which names an anonymous struct.
    alias: Option<&'static str>,
    pub form: Form,
    /// `None` where only a running program can tell.
    pub bytes: Option<u64>,
    /// Whether it holds the address of something else.
    pub leads_on: bool,
}

pub(in crate::symbols) enum Form {
    Scalar(Encoding),
    Pointer,
    Reference,
    Record(Vec<Field>),
    Array {
        element: &'static Type,
        /// Fastest-varying first.
        ranges: Vec<Die>,
        /// Whether the variable is a descriptor, and the elements are elsewhere.
        described: bool,
    },
}

pub(in crate::symbols) struct Field {
    pub name: &'static str,
    pub offset: u64,
    pub ty: &'static Type,
    /// A base class, a parent type or an anonymous struct, whose members read as the record's own.
    pub inherited: bool,
}

impl Die {
    /// The type of a variable or a member, or what a pointer points to.
    pub fn ty(self) -> Option<&'static Type> {
        self.nested_type(0)
    }

    fn nested_type(self, depth: usize) -> Option<&'static Type> {
        let is_alias = |die: &Self| {
            matches!(
                die.tag,
                dw::DW_TAG_typedef
                    | dw::DW_TAG_const_type
                    | dw::DW_TAG_volatile_type
                    | dw::DW_TAG_restrict_type
                    | dw::DW_TAG_atomic_type
            )
        };
        let aliases =
            std::iter::successors(self.target(dw::DW_AT_type), |d| d.target(dw::DW_AT_type));
        let mut alias = None;
        let die = aliases.take(MAX_LINKS).find(|die| {
            alias = if die.tag == dw::DW_TAG_typedef { die.name() } else { alias };
            !is_alias(die)
        })?;
        let known = die.unit.types.borrow().get(&die.offset).copied();
        known.unwrap_or_else(|| {
            let parsed =
                (depth < MAX_NESTING).then(|| Type::parse(die, alias, depth + 1)).flatten();
            let parsed = parsed.map(|parsed| &*Box::leak(Box::new(parsed)));
            die.unit.types.borrow_mut().insert(die.offset, parsed);
            parsed
        })
    }
}

fn encoding(base: Die, bytes: Option<u64>) -> Encoding {
    let Some(gimli::AttributeValue::Encoding(encoding)) = base.own(dw::DW_AT_encoding) else {
        return Encoding::Signed;
    };
    match encoding {
        dw::DW_ATE_float => Encoding::Float,
        dw::DW_ATE_complex_float => Encoding::Complex,
        dw::DW_ATE_boolean => Encoding::Logical,
        dw::DW_ATE_signed_char if bytes == Some(1) && base.name() == Some("char") => {
            Encoding::Character
        }
        dw::DW_ATE_signed | dw::DW_ATE_signed_char => Encoding::Signed,
        _ => Encoding::Unsigned,
    }
}

fn field(member: Die, depth: usize) -> Option<Field> {
    let is_stored = matches!(member.tag, dw::DW_TAG_member | dw::DW_TAG_inheritance)
        && !member.has(dw::DW_AT_declaration)
        && !member.has(dw::DW_AT_bit_size);
    is_stored.then_some(())?;
    let offset =
        member.own(dw::DW_AT_data_member_location).map_or(Some(0), |at| at.udata_value())?;
    let (name, ty) = (member.name().unwrap_or(""), member.nested_type(depth)?);
    let is_parent = offset == 0 && ty.die.name() == Some(name) && ty.is_fortran();
    Some(Field { name, offset, ty, inherited: name.is_empty() || is_parent })
}

/// The extent of a dimension whose bounds are constants.
fn fixed_extent(range: Die, fortran: bool) -> Option<u64> {
    let bound = |name| {
        let value = range.own(name)?;
        value.udata_value().map(|value| value as i64).or_else(|| value.sdata_value())
    };
    let count = bound(dw::DW_AT_count).or_else(|| {
        let given = range.has(dw::DW_AT_lower_bound);
        let lower = if given { bound(dw::DW_AT_lower_bound)? } else { i64::from(fortran) };
        bound(dw::DW_AT_upper_bound)?.checked_sub(lower)?.checked_add(1)
    });
    count?.try_into().ok()
}

impl Type {
    fn parse(die: Die, alias: Option<&'static str>, depth: usize) -> Option<Self> {
        let mut bytes = die.number(dw::DW_AT_byte_size);
        let form = match die.tag {
            dw::DW_TAG_base_type | dw::DW_TAG_enumeration_type => {
                Form::Scalar(encoding(die, bytes))
            }
            dw::DW_TAG_string_type => {
                bytes = bytes.filter(|_| !die.has(dw::DW_AT_string_length));
                Form::Scalar(Encoding::Character)
            }
            dw::DW_TAG_pointer_type => Form::Pointer,
            dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => Form::Reference,
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => {
                Form::Record(die.children().into_iter().filter_map(|m| field(m, depth)).collect())
            }
            dw::DW_TAG_array_type => {
                let fortran = die.language() == Some(Language::Fortran);
                let (element, described) =
                    (die.nested_type(depth)?, die.has(dw::DW_AT_data_location));
                let mut ranges = die.children();
                ranges.retain(|range| range.tag == dw::DW_TAG_subrange_type);
                if !fortran {
                    ranges.reverse();
                }
                let times =
                    |bytes: u64, range: &Die| bytes.checked_mul(fixed_extent(*range, fortran)?);
                bytes = match described {
                    true => Some(descriptor_bytes(die, ranges.len() as u64)),
                    false => element.bytes.and_then(|bytes| ranges.iter().try_fold(bytes, times)),
                };
                Form::Array { element, ranges, described }
            }
            _ => return None,
        };
        if matches!(form, Form::Pointer | Form::Reference) {
            bytes = Some(8);
        }
        let leads_on = match &form {
            Form::Scalar(_) => false,
            Form::Pointer | Form::Reference => true,
            Form::Record(fields) => fields.iter().any(|field| field.ty.leads_on),
            Form::Array { element, described, .. } => *described || element.leads_on,
        };
        Some(Self { die, alias, form, bytes, leads_on })
    }

    fn is_fortran(&self) -> bool {
        self.die.language() == Some(Language::Fortran)
    }

    pub fn fields(&self) -> &[Field] {
        if let Form::Record(fields) = &self.form { fields } else { &[] }
    }

    /// The members, inherited ones included, each with its offset in the whole.
    pub fn members(&'static self) -> Vec<(u64, &'static Field)> {
        let own = self.fields().iter().flat_map(|field| match field.inherited {
            true => field
                .ty
                .members()
                .into_iter()
                .map(|(at, f)| (at.wrapping_add(field.offset), f))
                .collect(),
            false => vec![(field.offset, field)],
        });
        own.collect()
    }

    pub fn member(&'static self, name: &str) -> Option<(u64, &'static Field)> {
        let parent =
            || self.fields().iter().find(|field| field.name == name).map(|f| (f.offset, f));
        self.members().into_iter().find(|(_, field)| field.name == name).or_else(parent)
    }

    /// As the language spells it.
    fn spelling(&self) -> String {
        let name = self.die.name().or(self.alias).unwrap_or("?");
        match &self.form {
            Form::Scalar(Encoding::Character) if self.die.tag == dw::DW_TAG_string_type => {
                format!("character({})", self.bytes.unwrap_or(1))
            }
            Form::Record(_) if self.is_fortran() => format!("type({name})"),
            Form::Record(_)
                if self.die.language() == Some(Language::C) && self.die.name().is_some() =>
            {
                let keyword =
                    if self.die.tag == dw::DW_TAG_union_type { "union" } else { "struct" };
                format!("{keyword} {name}")
            }
            Form::Pointer | Form::Reference => match self.die.ty() {
                Some(target) if !target.leads_on || !target.fields().is_empty() => {
                    format!("{} *", target.spelling())
                }
                _ => "pointer".to_owned(),
            },
            Form::Array { element, .. } => format!("{}[]", element.spelling()),
            _ => name.replace("(kind=", "("),
        }
    }

    fn encoding(&self) -> Encoding {
        match self.form {
            Form::Scalar(encoding) => encoding,
            Form::Pointer | Form::Reference | Form::Array { described: true, .. } => {
                Encoding::Pointer
            }
            Form::Record(_) if self.is_class() => Encoding::Pointer,
            Form::Record(_) | Form::Array { .. } => Encoding::Record,
        }
    }

    /// Whether it is what gfortran keeps a polymorphic variable in.
    pub fn is_class(&self) -> bool {
        self.die.name().is_some_and(|name| name.starts_with("__class_"))
    }

    pub fn element(&'static self) -> Option<Element> {
        let members = self.members().into_iter().filter_map(|(offset, field)| {
            let (name, encoding) = (field.name.to_owned(), field.ty.encoding());
            Some(Member { name, offset, bytes: field.ty.bytes?, encoding })
        });
        let (name, members) = (self.spelling(), members.collect());
        Some(Element { name, bytes: self.bytes?, encoding: self.encoding(), members })
    }
}

/// DWARF does not give a descriptor's size. gfortran's head is five words and flang's three; each
/// dimension adds three.
fn descriptor_bytes(array: Die, rank: u64) -> u64 {
    let producer = array.root().and_then(|unit| unit.text(dw::DW_AT_producer));
    let head = if producer.is_some_and(|name| name.starts_with("GNU")) { 5 } else { 3 };
    8 * (head + 3 * rank)
}
