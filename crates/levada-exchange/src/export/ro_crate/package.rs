//! The folder or archive that a crate's files go to.

use anyhow::Result;
use fs_err::os::unix::fs::OpenOptionsExt;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

pub enum Package {
    Folder(PathBuf),
    Zip(Box<ZipWriter<BufWriter<File>>>),
}

impl Package {
    pub fn zip(file: File) -> Self {
        Self::Zip(ZipWriter::new(BufWriter::new(file)).into())
    }

    pub(super) fn add(
        &mut self,
        path: &str,
        executable: bool,
        fill: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let mode = if executable { 0o755 } else { 0o644 };
        let mut file;
        let mut out = BufWriter::<&mut dyn Write>::new(match self {
            Self::Folder(root) => {
                let path = root.join(path);
                fs_err::create_dir_all(path.parent().unwrap_or(root))?;
                file = fs_err::OpenOptions::new()
                    .write(true)
                    .create_new(true)
                    .mode(mode)
                    .open(path)?;
                &mut file
            }
            Self::Zip(zip) => {
                zip.start_file(
                    path,
                    SimpleFileOptions::default().large_file(true).unix_permissions(mode),
                )?;
                zip
            }
        });
        fill(&mut out)?;
        // Without a flush of what lies beneath, which would cut the compression short.
        out.into_inner().map_err(|error| error.into_error())?;
        Ok(())
    }

    pub(super) fn add_folder(&mut self, path: &str) -> Result<()> {
        match self {
            Self::Folder(root) => Ok(fs_err::create_dir_all(root.join(path))?),
            Self::Zip(zip) => Ok(zip.add_directory(path, SimpleFileOptions::default())?),
        }
    }

    pub(super) fn finish(self) -> Result<()> {
        match self {
            Self::Folder(_) => Ok(()),
            Self::Zip(zip) => Ok(zip.finish()?.flush()?),
        }
    }
}
