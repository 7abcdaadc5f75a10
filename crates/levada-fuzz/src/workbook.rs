//! Workbooks. The input is a worksheet's XML, as a changed archive would only fail its checksums.

use std::io::{Cursor, Write};

pub fn check(worksheet: &[u8]) -> bool {
    let link = |kind: &str, target: &str| {
        let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        format!(
            r#"<Relationships><Relationship Id="r" Type="{kinds}/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let (root, links) =
        (link("officeDocument", "xl/workbook.xml"), link("worksheet", "worksheets/s.xml"));
    let parts: [(&str, &[u8]); 6] = [
        ("_rels/.rels", root.as_bytes()),
        ("xl/_rels/workbook.xml.rels", links.as_bytes()),
        ("xl/workbook.xml", br#"<workbook><sheets><sheet name="s" r:id="r"/></sheets></workbook>"#),
        (
            "xl/styles.xml",
            br#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>"#,
        ),
        ("xl/sharedStrings.xml", b"<sst><si><t>id</t></si></sst>"),
        ("xl/worksheets/s.xml", worksheet),
    ];
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, xml) in parts {
        zip.start_file(name, stored).expect("a part starts");
        zip.write_all(xml).expect("a part is written");
    }
    let archive = zip.finish().expect("the archive ends").into_inner();
    crate::sheet::check_file(&crate::Folder::new().write("s.xlsx", archive))
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&[concat!(
        r#"<worksheet><sheetData><row r="1"><c r="A1" t="s"><v>0</v></c>"#,
        r#"<c t="inlineStr"><is><t>day</t></is></c></row>"#,
        r#"<row><c><f>1+1</f><v>2</v></c><c s="1"><v>45293.5</v></c></row>"#,
        r#"<row><c t="b"><v>1</v></c></row></sheetData>"#,
        r#"<mergeCells><mergeCell ref="B2:B3"/></mergeCells></worksheet>"#,
    )])
}
