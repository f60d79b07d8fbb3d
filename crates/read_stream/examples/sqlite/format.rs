//! As much of SQLite's file format as it takes to walk a table.

use std::{io::Read, path::Path};

use bufmgr::Pinned;

use crate::Result;

pub const DAMAGED: &str = "the database is damaged";
const HEADER_BYTES: usize = 100;

/// The file's header, which is the start of its first page.
pub struct Header {
    pub page_size: usize,
    /// The page size, less what extensions reserve.
    usable: u64,
}

impl Header {
    pub fn read(path: &Path) -> Result<Self> {
        for suffix in ["-wal", "-journal"] {
            let mut log = path.as_os_str().to_owned();
            log.push(suffix);
            if std::fs::metadata(&log).is_ok_and(|log| log.len() > 0) {
                return Err(format!("{} may hold changes to the file", log.display()).into());
            }
        }
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(HEADER_BYTES as u64).read_to_end(&mut bytes)?;
        if !bytes.starts_with(b"SQLite format 3\0") || number(&bytes, 56, 4)? > 1 {
            return Err("not an SQLite database in UTF-8".into());
        }
        let size = match number(&bytes, 16, 2)? {
            1 => 65536,
            size => size,
        };
        let usable = size.checked_sub(bytes[20].into()).filter(|&it| it >= 480).ok_or(DAMAGED)?;
        Ok(Self { page_size: size as usize, usable })
    }

    /// How much of a record lies in its leaf, and not in overflow pages.
    fn local_bytes(&self, length: u64) -> u64 {
        let (least, most) = ((self.usable - 12) * 32 / 255 - 23, self.usable - 35);
        if length <= most {
            return length;
        }
        let remainder = least + (length - least) % (self.usable - 4);
        if remainder <= most { remainder } else { least }
    }
}

/// The block of a page number, which counts from one.
fn block(page_number: u64) -> Result<u64> {
    Ok(page_number.checked_sub(1).ok_or(DAMAGED)?)
}

/// A page of a B-tree.
pub struct Node<'p> {
    page: &'p [u8],
    header: &'p [u8],
}

impl<'p> Node<'p> {
    pub fn new(page: &'p Pinned) -> Self {
        // Cell offsets count from the start of the page, even in the first.
        let start = if page.id().block() == 0 { HEADER_BYTES } else { 0 };
        Self { page, header: &page[start..] }
    }

    /// Whether it is keyed by something other than a rowid.
    pub fn is_index(&self) -> bool {
        matches!(self.header[0], 2 | 10)
    }

    pub fn is_leaf(&self) -> bool {
        self.header[0] == 13
    }

    /// An interior page's children, as blocks, from left to right.
    pub fn children(&self) -> Result<Vec<u64>> {
        let links = self.cells(5, 12)?.chain([Ok(&self.header[8..])]);
        links.map(|link| block(number(link?, 0, 4)?)).collect()
    }

    /// A leaf's rows, in order.
    pub fn rows(&self) -> Result<impl Iterator<Item = Result<Row<'p>>>> {
        Ok(self.cells(13, 8)?.map(|cell| {
            let mut cell = cell?;
            let length = varint(&mut cell)?;
            let rowid = varint(&mut cell)? as i64;
            Ok(Row { rowid, length, rest: cell })
        }))
    }

    fn cells(&self, kind: u8, start: usize) -> Result<impl Iterator<Item = Result<&'p [u8]>>> {
        if self.header[0] != kind {
            return Err(DAMAGED.into());
        }
        Ok((0..number(self.header, 3, 2)? as usize).map(move |cell| {
            let offset = number(self.header, start + 2 * cell, 2)?;
            Ok(self.page.get(offset as usize..).ok_or(DAMAGED)?)
        }))
    }
}

/// A cell of a table's leaf.
pub struct Row<'p> {
    pub rowid: i64,
    length: u64,
    /// From the record's start to the page's end.
    rest: &'p [u8],
}

impl Row<'_> {
    /// The name and root block in a row of `sqlite_schema`, if it is a stored table's.
    pub fn as_table(&self, header: &Header) -> Result<Option<(String, u64)>> {
        let record = self.rest.get(..header.local_bytes(self.length) as usize).ok_or(DAMAGED)?;
        let mut types = record;
        let mut body = record.get(varint(&mut types)? as usize..).ok_or(DAMAGED)?;
        let mut column = || -> Result<&[u8]> {
            let bytes = match varint(&mut types)? {
                bytes @ 1..=4 => bytes,
                text @ 13.. => (text - 13) / 2,
                _ => 0,
            };
            Ok(body.split_off(..bytes as usize).ok_or("a name runs into an overflow page")?)
        };
        let [kind, name, _table, root] = [column()?, column()?, column()?, column()?];
        match (kind, number(root, 0, root.len())?) {
            (b"table", root @ 1..) => Ok(Some((str::from_utf8(name)?.to_owned(), block(root)?))),
            _ => Ok(None),
        }
    }
}

fn number(bytes: &[u8], offset: usize, length: usize) -> Result<u64> {
    let digits = bytes.get(offset..offset + length).ok_or(DAMAGED)?;
    Ok(digits.iter().fold(0, |value, &digit| value << 8 | u64::from(digit)))
}

fn varint(bytes: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first().ok_or(DAMAGED)?;
        value = value << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Ok(value << 8 | u64::from(*bytes.split_off_first().ok_or(DAMAGED)?))
}
