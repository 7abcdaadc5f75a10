//! Text tables and JSON Lines.

use crate::Folder;
use levada_model::plan::{ColumnType, Sheet};
use serde_json::Value;
use std::collections::HashSet;
use std::path::Path;

pub fn check(bytes: &[u8]) -> bool {
    let folder = Folder::new();
    check_file(&folder.write("s.csv", bytes)) | check_file(&folder.write("s.jsonl", bytes))
}

/// Rows have different keys and rising lines, their JSON is their meta, and errors name the file.
pub(crate) fn check_file(path: &Path) -> bool {
    let types = [("n", ColumnType::Int), ("x", ColumnType::Float), ("b", ColumnType::Boolean)];
    let types = types.map(|(name, to)| (name.into(), to)).into();
    let mut accepted = false;
    for sheet in [Sheet::default(), Sheet { key: vec!["id".into()], types, worksheet: None }] {
        match levada_inputs::read_rows(path, &sheet, &[])
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        {
            Ok(rows) => {
                assert!(rows.is_sorted_by(|a, b| a.line < b.line));
                assert_eq!(
                    rows.iter().map(|row| &row.key).collect::<HashSet<_>>().len(),
                    rows.len()
                );
                for row in &rows {
                    let json = serde_json::from_slice::<Value>(&row.json).ok();
                    assert_eq!(json, Some(row.meta.to_value()));
                }
                accepted = true;
            }
            Err(error) => assert!(error.to_string().starts_with(&*path.to_string_lossy())),
        }
    }
    accepted
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&[
        "id,n,x,b,note\na,08,0.5,yes,\"é, \"\"q\"\"\nmore\"\nb,1e3,1e-3,0,\n",
        "\u{feff}sep=;\r\nTitle\r\n# note\r\nID;N;X;B\r\na;1;0,5;TRUE\r\n;;;\r\n",
        "#id\tn\tx\tb\ra\t12.0\t2\tf\r",
        "{\"id\": 1.10, \"n\": 1, \"x\": 0.5, \"b\": true}\n\n{\"ID\": \"b\", \"l\": [1, {}]}\n",
    ])
}
