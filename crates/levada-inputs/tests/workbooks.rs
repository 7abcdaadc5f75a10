//! Excel workbooks, which the tests write as XML.
#![cfg(test)]

use levada_inputs::read_rows;
use levada_model::plan::Sheet;
use serde_json::{Value, json};
use std::io::Write;

const DATE: u32 = 1;
const PADDED: u32 = 2;
const STYLES: &str = r#"<styleSheet><numFmts><numFmt numFmtId="164" formatCode="000"/></numFmts>
    <cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="164"/></cellXfs></styleSheet>"#;

fn text(text: &str) -> String {
    format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#)
}

fn number(value: &str, style: u32) -> String {
    format!(r#"<c s="{style}"><v>{value}</v></c>"#)
}

fn grid(rows: &[&[String]]) -> String {
    let rows: String = rows.iter().map(|cells| format!("<row>{}</row>", cells.concat())).collect();
    format!("<sheetData>{rows}</sheetData>")
}

/// The worksheets are called `s0`, `s1` and so on.
fn read(worksheets: &[&str], sheet: &Sheet) -> Result<Vec<Value>, String> {
    let file = tempfile::NamedTempFile::with_suffix(".xlsx").unwrap();
    let mut zip = zip::ZipWriter::new(&file);
    let mut add = |name: &str, xml: &str| {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    };
    let link = |id: &str, kind: &str, target: &str| {
        let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        format!(r#"<Relationship Id="{id}" Type="{kinds}/{kind}" Target="{target}"/>"#)
    };
    let (mut names, mut links) = (String::new(), link("styles", "styles", "styles.xml"));
    for (at, xml) in worksheets.iter().enumerate() {
        add(&format!("xl/worksheets/{at}.xml"), &format!("<worksheet>{xml}</worksheet>"));
        names += &format!(r#"<sheet name="s{at}" r:id="r{at}"/>"#);
        links += &link(&format!("r{at}"), "worksheet", &format!("worksheets/{at}.xml"));
    }
    let root = link("root", "officeDocument", "xl/workbook.xml");
    add("_rels/.rels", &format!("<Relationships>{root}</Relationships>"));
    add("xl/workbook.xml", &format!("<workbook><sheets>{names}</sheets></workbook>"));
    add("xl/_rels/workbook.xml.rels", &format!("<Relationships>{links}</Relationships>"));
    add("xl/styles.xml", STYLES);
    zip.finish().unwrap();
    let rows = read_rows(file.path(), sheet, &[]).map_err(|error| error.to_string())?;
    Ok(rows.map(|row| row.unwrap().meta.to_value()).collect())
}

#[test]
fn cells_read_as_they_are_shown() {
    for (cell, shown) in [
        (number("12", 0), "12"),
        (number("8", PADDED), "008"),
        (number("0.30000000000000004", 0), "0.3"),
        (number("45293", DATE), "2024-01-02"),
        (number("45293.5", DATE), "2024-01-02 12:00:00"),
        (number("0.25", DATE), "06:00:00"),
        (r#"<c t="b"><v>1</v></c>"#.into(), "TRUE"),
        ("<c><f>1+1</f><v>2</v></c>".into(), "2"),
        (text(" #08 "), "#08"),
    ] {
        let rows = read(&[&grid(&[&[text("X")], &[cell]])], &Sheet::default());
        assert_eq!(rows.unwrap(), [json!({"x": shown})]);
    }
}

#[test]
fn a_formula_needs_its_result() {
    let table = grid(&[&[text("x")], &["<c><f>1+1</f><v></v></c>".into()]]);
    assert!(read(&[&table], &Sheet::default()).unwrap_err().contains("`=1+1` has no saved result"));
}

#[test]
fn a_merged_cell_belongs_to_each_of_its_rows() {
    let rows = grid(&[&["p", "s"].map(text), &["p1", "a"].map(text), &["", "b"].map(text)]);
    let table = rows + r#"<mergeCells><mergeCell ref="A2:A3"/></mergeCells>"#;
    assert_eq!(read(&[&table], &Sheet::default()).unwrap()[1], json!({"p": "p1", "s": "b"}));
}

#[test]
fn the_worksheet_is_the_only_one_that_fits() {
    let notes = grid(&[&[text("Read me")], &[text("Second batch")]]);
    let table = grid(&[&[text("Title")], &[], &["id", "n"].map(text), &["a", "1"].map(text)]);
    let other = grid(&[&["x", "y"].map(text)]);
    let expected = Ok(vec![json!({"id": "a", "n": "1"})]);
    let named = |name: &str| Sheet { worksheet: Some(name.into()), ..Sheet::default() };
    let keyed = Sheet { key: vec!["id".into()], ..Sheet::default() };
    assert_eq!(read(&[&notes, &table], &Sheet::default()), expected);
    assert_eq!(read(&[&other, &table], &keyed), expected);
    assert_eq!(read(&[&other, &table], &named("S1")), expected);
    assert!(read(&[&table, &table], &keyed).unwrap_err().contains("worksheets `s0`, `s1`"));
    assert!(read(&[&table], &named("x")).unwrap_err().contains("no worksheet `x`"));
}
