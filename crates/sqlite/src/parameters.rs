//! The parameters of a database's URI.

use bytesize::ByteSize;

use crate::failure::Failure;

/// In a smaller pool, the pages that a few connections hold could leave no frame free.
const SMALLEST_POOL: ByteSize = ByteSize::mib(1);

pub(crate) struct Parameters {
    pub(crate) url: Option<String>,
    pub(crate) pool_bytes: Option<usize>,
    pub(crate) reads_ahead: bool,
    pub(crate) uses_kernel_cache: bool,
    /// SQLite's own parameter, by which the user promises that nothing changes the database.
    pub(crate) is_immutable: bool,
    /// Tests turn this off, to stand for a file system whose clock is too coarse to show a write.
    pub(crate) sees_times: bool,
}

impl Parameters {
    /// `text` gives a parameter's value. `flag` gives its truth as SQLite reads it, or a default if
    /// it is absent or has none.
    pub(crate) fn parse(
        text: impl Fn(&str) -> Option<String>,
        flag: impl Fn(&str, bool) -> bool,
    ) -> Result<Self, Failure> {
        let switch = |name| match text(name) {
            Some(value) if flag(name, true) != flag(name, false) => {
                Err(Failure::cannot_open(format!("{name}={value}: it must be on or off")))
            }
            _ => Ok(flag(name, true)),
        };
        Ok(Self {
            url: text("url"),
            pool_bytes: text("pool").as_deref().map(pool_bytes).transpose()?,
            reads_ahead: switch("read_ahead")?,
            uses_kernel_cache: switch("kernel_cache")?,
            is_immutable: flag("immutable", false),
            sees_times: !cfg!(feature = "coarse-clock") || switch("file_times")?,
        })
    }
}

fn pool_bytes(text: &str) -> Result<usize, Failure> {
    let size = text.parse::<ByteSize>().ok().filter(|&size| size >= SMALLEST_POOL);
    size.and_then(|size| size.0.try_into().ok()).ok_or_else(|| {
        Failure::cannot_open(format!(
            "pool={text}: it must be a size of 1MiB or more, such as 2GiB"
        ))
    })
}
