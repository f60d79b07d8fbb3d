//! The file of `scan --keys`: one column of CSV, as `scan` and `COPY` print it.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Far more than any key that an index can hold, which is 2,704 bytes once it is compressed.
const MAX_KEY_BYTES: usize = 1 << 20;

pub struct KeyFile {
    /// What messages call it.
    pub name: String,
    pub keys: Vec<String>,
    /// The line that each key starts on, from 1.
    pub lines: Vec<u64>,
}

impl KeyFile {
    /// Reads `path`, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self> {
        let is_stdin = path == "-";
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let input: Box<dyn Read> = match is_stdin {
            true => Box::new(io::stdin()),
            false => Box::new(File::open(path).with_context(|| format!("cannot read {name}"))?),
        };
        let mut file = Self { name, keys: Vec::new(), lines: Vec::new() };
        file.parse(input).with_context(|| file.name.clone())?;
        Ok(file)
    }

    fn parse(&mut self, input: impl Read) -> Result<()> {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(input);
        let (mut record, mut line, mut first_line, mut last) = (Vec::new(), 1, 1, 0);
        // Within a key that starts with a quote, an odd number of them leaves it open.
        let mut is_open = false;
        for byte in BufReader::new(decoded).bytes() {
            let byte = byte?;
            let is_break = matches!(byte, b'\n' | b'\r');
            line += u64::from(is_break && (last, byte) != (b'\r', b'\n'));
            last = byte;
            if is_break && !is_open {
                self.push(&record, first_line)?;
                record.clear();
                first_line = line;
                continue;
            }
            record.push(byte);
            is_open ^= byte == b'"' && record[0] == b'"';
            if record == "\u{feff}".as_bytes() {
                record.clear();
            } else if byte == 0 {
                bail!("line {line}: a key cannot hold a zero byte; save the file as UTF-8 text");
            } else if record.len() > MAX_KEY_BYTES {
                bail!("line {first_line}: the key is over 1 MiB long, or its quote is not closed");
            }
        }
        self.push(&record, first_line)
    }

    fn push(&mut self, record: &[u8], line: u64) -> Result<()> {
        let Ok(text) = str::from_utf8(record) else {
            bail!("line {line}: the key is not valid UTF-8; save the file as UTF-8 text");
        };
        let key = match text.strip_prefix('"').map(|rest| rest.trim_end().strip_suffix('"')) {
            // A null prints as an empty line, and equals nothing.
            None if text.is_empty() => return Ok(()),
            None => text.to_owned(),
            Some(Some(inner)) if !inner.replace("\"\"", "").contains('"') => {
                inner.replace("\"\"", "\"")
            }
            Some(_) => bail!(
                "line {line}: a key that starts with a quote must end with one; a quote inside it \
                 is written \"\""
            ),
        };
        self.keys.push(key);
        self.lines.push(line);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_line_is_no_key_and_a_line_of_spaces_is_one() {
        let mut file = KeyFile { name: String::new(), keys: Vec::new(), lines: Vec::new() };
        file.parse(&b"x\n\n   \r\n"[..]).unwrap();
        assert_eq!((file.keys, file.lines), (vec!["x".to_owned(), "   ".to_owned()], vec![1, 3]));
    }
}
