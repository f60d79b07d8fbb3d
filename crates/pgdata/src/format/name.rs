//! Names, which are bytes in a database's encoding, and their spelling in UTF-8.
//!
//! Within the crate names are compared as bytes alone. The spelling is for people: it is what
//! messages and listings show, and what a query may use. Bytes that cannot be converted are
//! spelled `\xNN`.

use std::fmt::{self, Write};

/// A server encoding, by its number in `pg_database`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub u32);

/// The name of a database, a schema, a relation, a column or the like.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    bytes: Box<[u8]>,
    spelling: String,
}

impl Name {
    pub(crate) fn new(bytes: &[u8], encoding: Encoding) -> Self {
        Self { bytes: bytes.into(), spelling: encoding.spell(bytes) }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.spelling
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.spelling)
    }
}

impl Encoding {
    /// Any bytes at all. It is also what we assume of the catalogs that databases share, whose
    /// names are in the encoding of whichever session wrote them.
    pub(crate) const SQL_ASCII: Self = Self(0);
    const UTF8: Self = Self(6);

    /// Whether UTF-8 text is stored as it is.
    pub(crate) fn takes_utf8(self) -> bool {
        matches!(self, Self::SQL_ASCII | Self::UTF8)
    }

    /// A converter that agrees with this encoding on its letters.
    fn converter(self) -> Option<&'static encoding_rs::Encoding> {
        use encoding_rs::*;
        Some(match self.0 {
            1 => EUC_JP,
            2 => GBK,
            3 => EUC_KR,
            8 | 24 => WINDOWS_1252,
            9 => ISO_8859_2,
            10 => ISO_8859_3,
            11 => ISO_8859_4,
            12 | 31 => WINDOWS_1254,
            13 => ISO_8859_10,
            14 => ISO_8859_13,
            15 => ISO_8859_14,
            16 => ISO_8859_15,
            17 => ISO_8859_16,
            18 => WINDOWS_1256,
            19 => WINDOWS_1258,
            20 => IBM866,
            21 => WINDOWS_874,
            22 => KOI8_R,
            23 => WINDOWS_1251,
            25 => ISO_8859_5,
            26 => ISO_8859_6,
            27 => ISO_8859_7,
            28 => ISO_8859_8,
            29 => WINDOWS_1250,
            30 => WINDOWS_1253,
            32 => WINDOWS_1255,
            33 => WINDOWS_1257,
            34 => KOI8_U,
            _ => return None,
        })
    }

    fn encode(self, text: &str) -> Option<Vec<u8>> {
        if self.takes_utf8() || text.is_ascii() {
            return Some(text.into());
        }
        let (bytes, _, is_lossy) = self.converter()?.encode(text);
        (!is_lossy).then(|| bytes.into())
    }

    fn spell(self, bytes: &[u8]) -> String {
        let converted =
            self.converter().map(|converter| converter.decode_without_bom_handling(bytes).0);
        // Only a spelling that can be typed, and leads back to these bytes, will do.
        if let Some(text) = converted
            && self.encode(&text).as_deref() == Some(bytes)
            && !text.contains(|character: char| character.is_control() && !character.is_ascii())
        {
            return text.into();
        }
        let mut spelling = String::new();
        for chunk in bytes.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_ascii() || self.takes_utf8() {
                    spelling.push(character);
                } else {
                    push_escaped(&mut spelling, character.encode_utf8(&mut [0; 4]).as_bytes());
                }
            }
            push_escaped(&mut spelling, chunk.invalid());
        }
        spelling
    }

    /// The names that `spelling` can mean, to be tried in order: itself, and then itself with each
    /// `\xNN` read as a byte.
    pub(crate) fn readings(self, spelling: &str) -> Vec<Vec<u8>> {
        let mut readings: Vec<_> =
            self.encode(spelling).into_iter().chain(self.unescape(spelling)).collect();
        readings.dedup();
        readings
    }

    fn unescape(self, spelling: &str) -> Option<Vec<u8>> {
        let mut pieces = spelling.split("\\x");
        let mut bytes = self.encode(pieces.next()?)?;
        for piece in pieces {
            let (hex, rest) = piece.split_at_checked(2)?;
            bytes.extend(const_hex::decode_to_array::<_, 1>(hex).ok()?);
            bytes.extend(self.encode(rest)?);
        }
        Some(bytes)
    }
}

fn push_escaped(spelling: &mut String, bytes: &[u8]) {
    for byte in bytes {
        write!(spelling, "\\x{byte:02x}").expect("a string takes any text");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_can_be_reached_by_its_spelling() {
        let mut rng = fastrand::Rng::with_seed(1);
        for encoding in (0..35).map(Encoding) {
            for _ in 0..500 {
                let byte = |_| if rng.u8(..4) == 0 { b'a' } else { rng.u8(128..) };
                let name: Vec<u8> = (0..4).map(byte).collect();
                let spelling = encoding.spell(&name);
                assert!(encoding.readings(&spelling).contains(&name), "{encoding:?} {name:?}");
            }
        }
    }
}
