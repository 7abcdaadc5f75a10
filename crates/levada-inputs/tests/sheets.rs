//! Sample sheets that are text files.
#![cfg(test)]

use levada_inputs::{Row, read_rows};
use levada_model::plan::{ColumnType, Sheet};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const CLEAN: &str = "sample,dose,note\n08,1e5,no\ns2,2024-01-02,\n";
const ROWS: [&str; 2] = [
    r#"{"sample":"08","dose":"1e5","note":"no"}"#,
    r#"{"sample":"s2","dose":"2024-01-02","note":""}"#,
];

fn keyed(columns: &[&str]) -> Sheet {
    Sheet { key: columns.iter().map(|&column| column.into()).collect(), ..Sheet::default() }
}

fn read(name: &str, bytes: impl AsRef<[u8]>, sheet: &Sheet) -> anyhow::Result<Vec<Row>> {
    let dir = tempfile::tempdir()?;
    std::fs::write(dir.path().join(name), bytes)?;
    read_rows(&dir.path().join(name), sheet, &[])?.collect()
}

fn objects(name: &str, bytes: impl AsRef<[u8]>, sheet: &Sheet) -> Vec<String> {
    let rows = read(name, bytes, sheet).unwrap();
    rows.into_iter().map(|row| String::from_utf8(row.json).unwrap()).collect()
}

fn assert_refused(name: &str, bytes: impl AsRef<[u8]>, sheet: &Sheet, cause: &str) {
    let message = read(name, bytes, sheet).unwrap_err().to_string();
    assert!(message.contains(name) && message.contains(cause), "{message}");
}

#[test]
fn a_point_among_decimal_commas_is_refused_where_it_could_mark_thousands() {
    let sheet = Sheet { types: [("dose".into(), ColumnType::Float)].into(), ..Sheet::default() };
    for cells in [["2,5", "1.000"], ["1.000", "2,5"]] {
        assert_refused(
            "a.tsv",
            format!("id\tdose\na\t{}", cells.join("\nb\t")),
            &sheet,
            "thousands",
        );
    }
    assert_eq!(objects("a.tsv", "id\tdose\na\t2,5\nb\t1.25", &sheet).len(), 2);
}

#[test]
fn what_r_writes_by_default_is_named() {
    assert_refused("a.txt", "\"id\" \"dose\"\n\"1\" \"a\" 2\n", &keyed(&[]), "by spaces");
    assert_refused("a.tsv", "id\tdose\n1\ta\t2\n", &keyed(&["id"]), "row names");
}

#[test]
fn a_sheet_reads_the_same_however_it_was_saved() {
    let texts = [
        CLEAN.into(),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",,\n,,,,\n  \n"),
        CLEAN.replace(',', ",,"),
        CLEAN.replace("sample", " SAMPLE\u{A0}"),
        CLEAN.replace(",no\n", ", \"no\" \n# s1,\"left,out\n#remark\n"),
        CLEAN.replace("02,\n", "02"),
        CLEAN.lines().map(|line| format!(",{line}\n")).collect(),
        format!("\u{FEFF}{CLEAN}"),
        format!("#{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("Sample\n{CLEAN}"),
        format!("Study 7\nSecond try\nCold room\nJanuary\n{CLEAN}"),
        format!("Study 7,,\n,,\n{CLEAN}"),
        format!("Study 7, second try\n\n{}", CLEAN.replace(',', ";")),
        format!("{}{CLEAN}", "# made by \"a, b\n".repeat(500)),
        format!("{}{}", "## remark\n".repeat(500), CLEAN.replace(',', "\t")),
    ];
    let utf16 = format!("\u{FEFF}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        for sheet in [keyed(&[]), keyed(&["Sample"])] {
            assert_eq!(objects("a.csv", &bytes, &sheet), ROWS, "{}", bytes.escape_ascii());
        }
    }
}

#[test]
fn a_named_column_finds_the_header_under_anything() {
    for above in ["[Header]\nDate,today\nsample,batch 7\n[Data]\n", "Who,What,\n", "# "] {
        assert_eq!(objects("a.csv", format!("{above}{CLEAN}"), &keyed(&["sample"])), ROWS);
    }
}

#[test]
fn rows_have_keys_meta_and_lines() {
    let text = "a,b\n\nx,\"1\n2\"\n\ny,3\n";
    let rows = read("a.csv", text, &keyed(&[])).unwrap();
    assert!(rows.iter().map(|row| (row.key.as_str(), row.line)).eq([("1", 3), ("2", 6)]));
    assert_eq!(rows[0].meta.get("b").unwrap(), "1\n2");
    assert_eq!(read("a.csv", text, &keyed(&["b", "a"])).unwrap()[1].key.as_str(), "3/y");
}

#[test]
fn narrow_and_empty_tables() {
    let none = keyed(&[]);
    assert_eq!(objects("a.csv", "n\na;b\nc\n", &none), [r#"{"n":"a;b"}"#, r#"{"n":"c"}"#]);
    assert_eq!(objects("a.csv", "dose\n0,5\n1,5\n2,5\n", &none)[0], r#"{"dose":"0,5"}"#);
    assert_eq!(objects("a.tsv", "n\nRoe, J\n", &none), [r#"{"n":"Roe, J"}"#]);
    assert_eq!(objects("a.csv", ",n\n0,a\n", &none), [r#"{"index":"0","n":"a"}"#]);
    for (name, text) in [("a.csv", ""), ("a.csv", "n,m\n"), ("a.jsonl", "\n")] {
        assert_eq!(read(name, text, &keyed(&["n"])).unwrap(), []);
    }
}

#[test]
fn types_convert_values_and_leave_keys_alone() {
    let sheet = Sheet { types: [("N".into(), ColumnType::Int)].into(), ..keyed(&["id"]) };
    let expected = [r#"{"id":"a","n":8}"#, r#"{"id":"b","n":null}"#];
    assert_eq!(objects("a.csv", "id,n\na,08\nb,\n", &sheet), expected);
    assert_eq!(
        objects("a.jsonl", "{\"ID\":\"a\",\"n\":\"8\"}\r\n\n{\"id\":\"b\"}", &sheet),
        expected
    );
    assert_refused("a.csv", "id,n\na,1\nb,x7\n", &sheet, "line 3, column `n`: `x7` is not");
    let sheet = Sheet { key: vec!["n".into()], ..sheet };
    assert_eq!(read("a.csv", "n\n08\n", &sheet).unwrap()[0].key.as_str(), "08");
}

#[test]
fn mistakes_name_their_line_and_cause() {
    let long_key = format!("id,n\n{},1\n", "k".repeat(2000));
    let long_row = format!("id,n\n{}", "k".repeat(17 << 20));
    for (text, cause) in [
        ("id,n\na,1\n,2\n", "line 3: the key column `id` is empty"),
        ("id,n\na,1\nb,2\na,3\n", "lines 2 and 4 both have the key `a`"),
        ("ids,n\na,1\n", "no column `id`; did you mean `ids`?"),
        ("id,N,n\na,1,2\n", "columns 2 and 3 are both called `n`"),
        ("id,n\na,1,5\n", "line 2 has `5` in column 3"),
        ("id,n\na,1\nb;2\n", "line 3 has one cell"),
        ("id,n\na,\"1\nb,2\n", "line 2: a quote is never closed"),
        ("id,n\na,\"1\nb,\"2\"\n", "line 2: text follows the closing quote"),
        ("id,n\n#a,1\n", "could be a comment or data"),
        ("id,n\na,1\nID,N\n", "line 3 repeats the header"),
        ("id,n\na,1\nTotal,1\n", "line 3 looks like a row of totals"),
        ("i\0d\0", "UTF-16"),
        (&long_key, "limit of 1024 bytes"),
        (&long_row, "limit of 16 MiB"),
    ] {
        assert_refused("a.csv", text, &keyed(&["id"]), cause);
    }
    assert_refused("a.csv", b"id\ncaf\xE9\n", &keyed(&[]), "line 2 is not in the UTF-8");
    assert_refused(
        "a.csv",
        "Title\n\nid\nx\n",
        &keyed(&[]),
        "line 1 or line 3 could be the header",
    );
    assert_refused("a.csv", "id,n\n,mg\na,1\n", &keyed(&[]), "line 2 looks like a row of units");
    for text in ["# x,y\n1,2\n3,4\n", "name\na;b\nc;d\n", "#id\nx\ny\n"] {
        assert_refused("a.csv", text, &keyed(&[]), "line 1 or line 2 could be the header");
    }
    for (text, cause) in [
        ("[{\"id\":1}]", "JSON array"),
        ("{\"id\":1}\n{\"id\":2,}", "line 2 is not valid JSON"),
        ("{\"ids\":1}", "did you mean `ids`?"),
        ("{\"id\":1,\"ID\":2}", "two columns are called `id`"),
    ] {
        assert_refused("a.jsonl", text, &keyed(&["id"]), cause);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn what_a_csv_writer_wrote_is_read_back(
        cells in prop::collection::vec(["x[a0é ,;|\t\"\n#]{0,6}", "[a0é ,;|\t\"\n#]{0,6}"], 0..8),
        separator in prop::sample::select(&b",;|\t"[..]),
        has_key: bool,
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["id", "a", "b"]).unwrap();
        for (id, [a, b]) in cells.iter().enumerate() {
            writer.write_record([&id.to_string(), a, b]).unwrap();
        }
        let sheet = keyed(if has_key { &["id"] } else { &[] });
        let rows = read("a.csv", writer.into_inner().unwrap(), &sheet).unwrap();
        prop_assert_eq!(rows.len(), cells.len());
        for (row, [a, b]) in rows.iter().zip(&cells) {
            prop_assert_eq!(row.meta.get("a").unwrap(), a.trim());
            prop_assert_eq!(row.meta.get("b").unwrap(), b.trim());
        }
    }

    #[test]
    fn any_text_gives_rows_in_order_or_an_error(text in "(sep=)?[aé,;\t \"#\r\n]{0,40}") {
        match read("a.csv", text, &keyed(&[])) {
            Ok(rows) => prop_assert!(rows.is_sorted_by(|a, b| a.line < b.line && a.key < b.key)),
            Err(error) => prop_assert!(error.to_string().contains("a.csv: line ")),
        }
    }
}
