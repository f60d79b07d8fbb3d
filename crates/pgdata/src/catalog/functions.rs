//! What a `regproc` prints as: its function's name, as SQL would have to write it.

use std::collections::{HashMap, HashSet};

use super::NAMESPACE_BY_OID;
use super::files::{CatalogIndex, Files};
use crate::format::catalog::{Function, Namespace};
use crate::value::Labels;
use crate::{Error, Type};

const FUNCTION_BY_OID: CatalogIndex = CatalogIndex(2690, &[Type::Oid]);

/// The keywords that are quoted when they are names, by the first of our versions to reserve them.
const KEYWORDS: [(u32, &str); 3] = [
    (
        14,
        "all analyse analyze and any array as asc asymmetric authorization between bigint binary \
         bit boolean both case cast char character check coalesce collate collation column \
         concurrently constraint create cross current_catalog current_date current_role \
         current_schema current_time current_timestamp current_user dec decimal default deferrable \
         desc distinct do else end except exists extract false fetch float for foreign freeze from \
         full grant greatest group grouping having ilike in initially inner inout int integer \
         intersect interval into is isnull join lateral leading least left like limit localtime \
         localtimestamp national natural nchar none normalize not notnull null nullif numeric \
         offset on only or order out outer overlaps overlay placing position precision primary real \
         references returning right row select session_user setof similar smallint some substring \
         symmetric table tablesample then time timestamp to trailing treat trim true union unique \
         user using values varchar variadic verbose when where window with xmlattributes xmlconcat \
         xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable",
    ),
    (16, "json_array json_arrayagg json_object json_objectagg system_user"),
    (
        17,
        "json json_exists json_query json_scalar json_serialize json_table json_value merge_action",
    ),
];

/// The text for every function. It has its schema in front unless the name alone, looked for along
/// `search_path`, finds this function and no other.
pub(super) fn labels(files: &mut Files, search_path: &[u32]) -> Result<Labels, Error> {
    let functions: Vec<Function> = files.search(FUNCTION_BY_OID, [])?;
    let schemas: Vec<Namespace> = files.search(NAMESPACE_BY_OID, [])?;
    let schemas: HashMap<_, _> = schemas.iter().map(|row| (row.oid, row.name.bytes())).collect();
    let major = files.dialect.version.major;
    let keywords = KEYWORDS.iter().filter(|(since, _)| *since <= major);
    let keywords = keywords.flat_map(|(_, words)| words.split(' ').map(str::as_bytes)).collect();

    // A function hides those with the same name and arguments in later schemas.
    let mut signatures = HashSet::new();
    let mut found_by_name: HashMap<&[u8], Vec<u32>> = HashMap::new();
    for &schema in search_path {
        for function in functions.iter().filter(|function| function.namespace == schema) {
            if signatures.insert((function.name.bytes(), &function.arguments)) {
                found_by_name.entry(function.name.bytes()).or_default().push(function.oid);
            }
        }
    }
    let label = |function: &Function| {
        let (name, mut text) = (function.name.bytes(), Vec::new());
        if found_by_name.get(name).is_none_or(|found| *found != [function.oid])
            && let Some(schema) = schemas.get(&function.namespace)
        {
            push_identifier(&mut text, schema, &keywords);
            text.push(b'.');
        }
        push_identifier(&mut text, name, &keywords);
        (function.oid, text)
    };
    Ok(functions.iter().map(label).chain([(0, b"-".into())]).collect())
}

fn push_identifier(text: &mut Vec<u8>, name: &[u8], keywords: &HashSet<&[u8]>) {
    let is_plain = name.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && name.first().is_some_and(|first| !first.is_ascii_digit());
    if is_plain && !keywords.contains(name) {
        return text.extend(name);
    }
    text.push(b'"');
    for &byte in name {
        text.extend(std::iter::repeat_n(byte, if byte == b'"' { 2 } else { 1 }));
    }
    text.push(b'"');
}
