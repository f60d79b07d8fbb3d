//! Tests of `heapam` through its public API, against plain models.

mod bulk;
mod compaction;
mod cursors;
mod damage;
mod histories;
mod rig;
mod sequential;
mod table;
mod threads;
mod values;
mod visibility;
