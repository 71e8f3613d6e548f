//! Bytes shown as the values that they hold.

use crate::catalog::{Element, Encoding, Language};

/// A record shows at most this many members.
const MAX_MEMBERS: usize = 8;

/// One element. A record shows its members: `{n=3, rho=0x55d0c0}`.
pub fn element(element: &Element, bytes: &[u8], language: Option<Language>) -> String {
    if element.members.is_empty() {
        return scalar(element.encoding, bytes, language);
    }
    let members = element.members.iter().take(MAX_MEMBERS).map(|member| {
        let own = bytes.get(member.offset as usize..).and_then(|b| b.get(..member.bytes as usize));
        let value = own.map_or("?".to_owned(), |own| scalar(member.encoding, own, language));
        format!("{}={value}", member.name)
    });
    let more = if element.members.len() > MAX_MEMBERS { ", ..." } else { "" };
    format!("{{{}{more}}}", members.collect::<Vec<_>>().join(", "))
}

/// One value, as short as it can be and still read back the same. What has no such form is in hex.
/// The result holds no control characters.
pub fn scalar(encoding: Encoding, bytes: &[u8], language: Option<Language>) -> String {
    let fortran = language == Some(Language::Fortran);
    let shown = match encoding {
        Encoding::Float => float(bytes),
        Encoding::Complex => {
            let (real, imaginary) = bytes.split_at(bytes.len() / 2);
            float(real).zip(float(imaginary)).map(|(r, i)| format!("({r}, {i})"))
        }
        Encoding::Signed => unsigned(bytes).map(|value| {
            let unused = 128 - 8 * bytes.len();
            ((value << unused) as i128 >> unused).to_string()
        }),
        Encoding::Unsigned => unsigned(bytes).map(|value| value.to_string()),
        Encoding::Logical => unsigned(bytes).filter(|&value| value <= 1).map(|value| {
            if fortran { format!(".{}.", value == 1) } else { (value == 1).to_string() }
        }),
        Encoding::Character => Some(format!("'{}'", bytes.escape_ascii())),
        // A descriptor begins with its address.
        Encoding::Pointer => bytes.get(..8).and_then(unsigned).map(|address| match address {
            0 => "null".to_owned(),
            _ => format!("{address:#x}"),
        }),
        Encoding::Record => None,
    };
    shown.unwrap_or_else(|| hex(bytes))
}

fn unsigned(bytes: &[u8]) -> Option<u128> {
    let value = bytes.iter().rfold(0, |value, &byte| value << 8 | u128::from(byte));
    (1..=16).contains(&bytes.len()).then_some(value)
}

/// Sixteen bytes may be x87's format or IEEE's, which the debug information does not tell apart.
fn float(bytes: &[u8]) -> Option<String> {
    match bytes.len() {
        4 => Some(format!("{:?}", f32::from_le_bytes(bytes.try_into().ok()?))),
        8 => Some(format!("{:?}", f64::from_le_bytes(bytes.try_into().ok()?))),
        _ => None,
    }
}

fn hex(bytes: &[u8]) -> String {
    let shown: Vec<_> = bytes.iter().take(16).map(|byte| format!("{byte:02x}")).collect();
    format!("[{}{}]", shown.join(" "), if bytes.len() > 16 { " ..." } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Member;

    #[test]
    fn each_encoding_reads_as_its_language_writes_it() {
        let complex = [1.5_f32.to_le_bytes(), (-2_f32).to_le_bytes()].concat();
        for (encoding, bytes, shown) in [
            (Encoding::Float, &0.1_f64.to_le_bytes()[..], "0.1"),
            (Encoding::Float, &1e30_f32.to_le_bytes(), "1e30"),
            (Encoding::Complex, &complex, "(1.5, -2.0)"),
            (Encoding::Signed, &(-3_i16).to_le_bytes(), "-3"),
            (Encoding::Logical, &[1, 0, 0, 0], ".true."),
            (Encoding::Logical, &[0xff, 0xff], "[ff ff]"),
            (Encoding::Character, b"a\x1b", "'a\\x1b'"),
            (Encoding::Pointer, &[0; 64], "null"),
            (Encoding::Signed, &[], "[]"),
        ] {
            assert_eq!(scalar(encoding, bytes, Some(Language::Fortran)), shown);
        }
    }

    #[test]
    fn a_record_that_is_cut_short_shows_what_it_has() {
        let member = |name: &str, offset| Member {
            name: name.into(),
            offset,
            bytes: 1,
            encoding: Encoding::Unsigned,
        };
        let members = vec![member("a", 0), member("b", 1)];
        let record = Element { name: "pair".into(), bytes: 2, encoding: Encoding::Record, members };
        assert_eq!(element(&record, &[7], None), "{a=7, b=?}");
    }
}
