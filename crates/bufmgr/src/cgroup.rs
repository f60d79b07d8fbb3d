//! The memory limit of the process's control group.
//!
//! The kernel grants a mapping larger than that limit, and kills the process once it is touched.

use std::{fs, path::Path};

/// The tightest limit on this process, in bytes, if the system has any.
pub(crate) fn memory_limit() -> Option<u64> {
    limit_in(&fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

/// `groups` has a line of `id:controllers:path` for each hierarchy; version 2 names no controllers.
fn limit_in(groups: &str, root: &Path) -> Option<u64> {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            "memory" => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit =
            |group| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(path).ancestors().filter_map(limit).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_of_a_group_and_its_ancestors_counts() {
        let root = tempfile::tempdir().unwrap();
        for (path, limit) in [
            ("a/b/c/memory.max", "max"),
            ("a/b/memory.max", "3000"),
            ("a/memory.max", "5000"),
            ("memory/memory.limit_in_bytes", "4000"),
        ] {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{limit}\n")).unwrap();
        }
        assert_eq!(limit_in("0::/a/b/c\n", root.path()), Some(3000));
        assert_eq!(
            limit_in("4:memory:/seen/from/outside\n1:cpu:/a\n0::/\n", root.path()),
            Some(4000)
        );
        assert_eq!(limit_in("0::/\n", root.path()), None);
    }
}
