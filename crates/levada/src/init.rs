//! `levada init`.

use crate::exit::invalid;
use crate::{output, text, workflow};
use anyhow::Result;
use std::io::Write;
use std::path::Path;

pub fn init(dir: &Path) -> Result<()> {
    let schema = format!("{:#}\n", levada_lang::json_schema());
    let files = [
        (workflow::DEFAULT_FILE, include_str!("../templates/workflow.yaml")),
        ("filters.py", include_str!("../templates/filters.py")),
        ("texts/field.txt", include_str!("../templates/texts/field.txt")),
        ("texts/hill.txt", include_str!("../templates/texts/hill.txt")),
        ("levada.schema.json", &schema),
    ];
    let names = files.map(|(name, _)| name);
    let taken: Vec<_> =
        names.into_iter().filter(|name| dir.join(name).symlink_metadata().is_ok()).collect();
    if !taken.is_empty() {
        let (dir, taken) = (text::path(dir), taken.join(", "));
        return Err(invalid(format!(
            "`{dir}` already has {taken}, so nothing was written; name a new folder: levada init DIR"
        )));
    }
    fs_err::create_dir_all(dir.join("texts"))?;
    for (name, content) in files {
        fs_err::File::create_new(dir.join(name))?.write_all(content.as_bytes())?;
    }
    let enter = match dir == Path::new(".") {
        true => String::new(),
        false => format!("  cd {}\n", text::shell_word(&dir.to_string_lossy())),
    };
    output::tell(&format!(
        "Wrote {}. Next:\n{enter}  levada run\n  levada cat commonest\n  levada why commonest\n",
        names.join(", ")
    ));
    Ok(())
}
