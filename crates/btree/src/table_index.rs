//! A B-tree as one of a table's indexes.

use std::path::PathBuf;
use std::sync::Arc;

use heapam::{Error, HookError, Index, Tid, Value};

use crate::BTree;

struct Sealed {
    path: PathBuf,
    columns: Vec<usize>,
}

impl BTree {
    /// What to give [`TableOptions::index`](heapam::TableOptions::index) for this index, whose
    /// keys and included columns are the table's `columns`, counted from 0.
    ///
    /// The tree takes no inserts, so the table then allows only deletes and HOT updates.
    pub fn on_columns(
        &self,
        columns: impl IntoIterator<Item = usize>,
    ) -> Result<Arc<dyn Index>, Error> {
        let (columns, path) = (Vec::from_iter(columns), self.path().to_owned());
        let (stored, given) = (self.schema().columns().len(), columns.len());
        if stored != given {
            let path = path.display();
            return Err(Error::Invalid(format!("{path} has {stored} columns, not {given}")));
        }
        Ok(Arc::new(Sealed { path, columns }))
    }
}

impl Index for Sealed {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn columns(&self) -> &[usize] {
        &self.columns
    }

    fn accepts(&self, _: &[Value<'_>]) -> Result<(), HookError> {
        Err("a bulk-built B-tree takes no inserts".into())
    }

    fn insert(&self, row: &[Value<'_>], _: Tid) -> Result<(), HookError> {
        self.accepts(row)
    }
}
