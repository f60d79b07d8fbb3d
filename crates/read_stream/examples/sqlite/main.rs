//! Read-ahead over another engine's B-tree, with a [`Source`] that reads the interior pages itself.
//!
//! `cargo run --release --example sqlite -- DATABASE` counts the rows of each rowid table of an
//! SQLite file. Nothing may write to it meanwhile: this takes none of SQLite's locks.

mod format;

use std::path::{Path, PathBuf};

use bufmgr::{File, FileOptions, Pool, ReadOnly};
use format::{DAMAGED, Header, Node, Row};
use read_stream::{Next, Options, ReadStream, Source, Urgency};

type Error = Box<dyn std::error::Error>;
type Result<T> = std::result::Result<T, Error>;

/// Names a table's leaves from left to right, without reading them.
struct Leaves {
    file: File,
    /// Subtrees to come, the next one last: each one's block and height.
    stack: Vec<(u64, u32)>,
    /// Only a damaged tree has more pages than its file.
    pages_left: u64,
}

impl Leaves {
    fn new(file: &File, root: u64) -> Result<Self> {
        // Every leaf is as deep as the leftmost.
        let mut leftmost = root;
        for height in 0..64 {
            let page = file.pool().pin(file.page(leftmost))?;
            let node = Node::new(&page);
            if node.is_leaf() {
                let stack = vec![(root, height)];
                return Ok(Self { file: file.clone(), stack, pages_left: file.page_count() });
            }
            leftmost = node.children()?[0];
        }
        Err(DAMAGED.into())
    }
}

impl Source for Leaves {
    type Access = ReadOnly;
    type Payload = ();
    type Error = Error;

    fn next(&mut self, _: Urgency) -> Result<Next<()>> {
        while let Some((block, height)) = self.stack.pop() {
            self.pages_left = self.pages_left.checked_sub(1).ok_or(DAMAGED)?;
            let id = self.file.page(block);
            if height == 0 {
                return Ok(Next::Page(id, ()));
            }
            let page = self.file.pool().pin(id)?;
            let children = Node::new(&page).children()?;
            self.stack.extend(children.into_iter().rev().map(|child| (child, height - 1)));
        }
        Ok(Next::Finished)
    }
}

/// Visits a table's rows in rowid order.
fn scan(file: &File, root: u64, mut visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
    let leaves = Leaves::new(file, root)?;
    let mut stream = ReadStream::with_options(file.pool(), leaves, Options::default());
    while let Some((page, ())) = stream.next_page()? {
        Node::new(&page).rows()?.try_for_each(|row| visit(row?))?;
    }
    Ok(())
}

/// Each rowid table's name, `count(*)` and `sum(rowid)`.
fn summarize(path: &Path) -> Result<Vec<(String, u64, i128)>> {
    let header = Header::read(path)?;
    let pool = Pool::builder().page_size(header.page_size).build()?;
    // No `header_bytes`: SQLite's header lies inside its first page, and shifts no page.
    let file = pool.open(path, FileOptions::read_only())?;

    let mut tables = Vec::new();
    scan(&file, 0, |row| row.as_table(&header).map(|table| tables.extend(table)))?;
    let mut summary = Vec::new();
    for (name, root) in tables {
        let page = pool.pin(file.page(root))?;
        if Node::new(&page).is_index() {
            eprintln!("skipping {name}, which is WITHOUT ROWID");
            continue;
        }
        let (mut rows, mut sum) = (0, 0);
        scan(&file, root, |row| {
            rows += 1;
            sum += i128::from(row.rowid);
            Ok(())
        })?;
        summary.push((name, rows, sum));
    }
    Ok(summary)
}

fn main() -> Result<()> {
    let path = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: sqlite DATABASE")?);
    let summary = summarize(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    for (name, rows, sum) in summary {
        println!("{name}: {rows} rows, whose rowids sum to {sum}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHOP: &[u8] = include_bytes!("shop.sqlite");

    #[test]
    fn gives_the_answers_of_sqlite() -> Result<()> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, SHOP)?;
        let answers =
            [("orders", 400, 1_410_893_320_762_163_200), ("refunds", 3, -2), ("wishes", 0, 0)];
        let answers = answers.map(|(name, rows, sum)| (name.to_owned(), rows, sum));
        assert_eq!(summarize(file.path())?, answers);
        Ok(())
    }

    #[test]
    fn refuses_a_file_that_is_cut_short_or_has_a_log() -> Result<()> {
        let dir = tempfile::tempdir()?;
        let path = dir.path().join("shop");
        std::fs::write(&path, &SHOP[..SHOP.len() / 1024 * 512])?;
        assert!(summarize(&path).unwrap_err().to_string().contains("past the end"));
        std::fs::write(dir.path().join("shop-wal"), "changes")?;
        assert!(summarize(&path).unwrap_err().to_string().contains("shop-wal"));
        Ok(())
    }
}
