//! What the benchmark programs share: [`Contest`]s, the [judges] that run them, and tables.

mod contest;
pub mod data;
pub mod judges;
pub mod measure;
pub mod table;

pub use contest::{Contest, Judge, Target};
pub use measure::{Sample, measure};
pub use table::{Table, replace_tables, verdict};
