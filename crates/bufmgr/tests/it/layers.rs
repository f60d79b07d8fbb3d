//! The crate's modules import in one direction only.

use std::{fs, path::Path};

/// The code of a module, without its comments.
fn code_in(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code_in(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// The first name of each path that starts with `crate::`.
fn imports(code: &str) -> Vec<String> {
    let name = |text: &str| text.trim().split([':', ';', ',', '}']).next().unwrap().to_owned();
    let mut names = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let mut depth = 0;
        if !rest.starts_with('{') {
            names.push(name(rest));
            continue;
        }
        for (at, symbol) in rest.char_indices() {
            depth += i32::from(symbol == '{') - i32::from(symbol == '}');
            match (depth, symbol) {
                (0, _) => break,
                (1, '{' | ',') => names.push(name(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn each_module_imports_only_from_those_that_are_declared_before_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    let declared =
        |line| str::trim_start_matches(line, "pub ").strip_prefix("mod ")?.strip_suffix(';');
    let modules: Vec<&str> = root.lines().filter_map(declared).collect();
    let mut checked = 0;
    for (index, module) in modules.iter().enumerate() {
        let folder = source.join(module);
        let path = if folder.is_dir() { folder } else { folder.with_extension("rs") };
        for import in imports(&code_in(&path)) {
            assert!(modules[..index].contains(&&*import), "`{module}` imports `{import}`");
            checked += 1;
        }
    }
    assert!(checked > 100, "only {checked} imports were found");
}
