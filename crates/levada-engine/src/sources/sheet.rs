//! A sample sheet, and the files that its rows name.

use super::downloads::{Downloads, Loan};
use super::remote::{self, Remote, RemoteFile, Remotes, as_url};
use anyhow::{Context, Result, anyhow, ensure};
use levada_inputs::{Match, Row, Rows};
use levada_model::plan::Sheet;
use levada_model::{Stamp, StreamId, split_extension, value_text};
use levada_s3::{AT_ONCE, S3, SCHEME, in_parallel};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

/// With more rows, looking for repeated keys a second time would take much of a run's memory.
const CHECKED_TWICE: u64 = 1_000_000;

pub struct SampleSheet {
    /// Or its URL.
    pub path: PathBuf,
    pub sheet: Sheet,
    /// Those that name files, each with its stream.
    pub columns: Vec<(String, StreamId)>,
    /// If it lies in S3.
    pub copy: Option<(RemoteFile, Loan)>,
    /// Of a long sheet, as it was when its keys were found to differ.
    pub checked: Option<Stamp>,
}

impl SampleSheet {
    fn file(&self) -> &Path {
        self.copy.as_ref().map_or(&self.path, |(_, loan)| &loan.path)
    }

    fn stamp(&self) -> Option<Stamp> {
        std::fs::metadata(self.file()).ok().map(|file| Stamp::from(&file))
    }

    pub fn rows(&self) -> Result<Rows> {
        let names: Vec<_> = self.columns.iter().map(|(name, _)| name.clone()).collect();
        levada_inputs::read_rows_as(self.file(), &self.path, &self.sheet, &names)
    }

    pub fn each_row(&self, mut each: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let stamp = self.stamp();
        self.unless_rewritten(stamp, || {
            let is_as_checked = self.checked.is_some() && self.checked == stamp;
            let mut rows = self.rows()?;
            if is_as_checked {
                rows = rows.with_unique_keys();
            }
            rows.try_for_each(|row| each(row?))
        })
    }

    /// Rows or errors from a mix of two versions mean nothing. A sheet that another file has
    /// replaced is read to its end as it was.
    fn unless_rewritten<T>(
        &self,
        before: Option<Stamp>,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let read = read();
        let stamps = before.zip(self.stamp()).filter(|_| self.copy.is_none());
        ensure!(
            stamps.is_none_or(|(before, now)| before == now || before.inode != now.inode),
            "{} changed while it was read; run again once it is complete",
            self.path.display()
        );
        read
    }

    pub fn keep_copy(&self, downloads: &Downloads) -> Result<()> {
        self.copy.iter().try_for_each(|(file, loan)| downloads.keep_loan(file, loan))
    }

    /// Checks every row. Returns their number, and what their cells name in S3.
    pub fn check(&mut self, s3: &S3) -> Result<(u64, Remotes)> {
        let stamp = self.stamp();
        let (count, remotes) = self.unless_rewritten(stamp, || match self.columns.is_empty() {
            true => Ok((self.rows()?.check()?, Remotes::default())),
            false => self.check_with_files(s3),
        })?;
        self.checked = stamp.filter(|_| count > CHECKED_TWICE && !self.sheet.key.is_empty());
        Ok((count, remotes))
    }

    fn check_with_files(&self, s3: &S3) -> Result<(u64, Remotes)> {
        let (mut count, mut urls) = (0, FxHashMap::default());
        for row in self.rows()? {
            let row = row?;
            for (column, _) in &self.columns {
                let Some(path) = self.path_in(&row, column)? else { continue };
                match as_url(&path) {
                    Some(url) => _ = urls.entry(url.to_owned()).or_insert((row.line, column)),
                    None => _ = find_local(&path).with_context(|| self.place(row.line, column))?,
                }
            }
            count += 1;
        }
        let mut urls = Vec::from_iter(urls);
        urls.sort_unstable_by_key(|(_, cell)| *cell);
        let remotes = in_parallel(AT_ONCE, &urls, |(url, (line, column))| {
            let found = remote::find_one(s3, url);
            let found =
                found.and_then(|found| found.ok_or_else(|| anyhow!("{url} does not exist")));
            Ok((url.clone(), found.with_context(|| self.place(*line, column))?))
        });
        Ok((count, remotes?.into_iter().collect()))
    }

    /// For each column, the file that a row names; `None` for an empty cell.
    pub fn files_of(&self, row: &Row, remotes: &Remotes) -> Result<Vec<(StreamId, Option<Match>)>> {
        let find = |(column, stream): &(String, StreamId)| {
            let Some(path) = self.path_in(row, column)? else { return Ok((*stream, None)) };
            let place = || self.place(row.line, column);
            let is_directory = match as_url(&path) {
                Some(url) => {
                    let remote = remotes.get(url).context("the sheet changed while it was read");
                    matches!(remote.with_context(place)?, Remote::Directory(_))
                }
                None => find_local(&path).with_context(place)?.is_dir(),
            };
            let name = path.to_string_lossy();
            let extension = if is_directory { "" } else { split_extension(&name).1 }.into();
            let (key, meta) = (row.key.clone(), row.meta.clone());
            Ok((*stream, Some(Match { key, meta, extension, path, is_directory })))
        };
        self.columns.iter().map(find).collect()
    }

    fn path_in(&self, row: &Row, column: &str) -> Result<Option<PathBuf>> {
        let cell = row.meta.get(column).map(value_text).unwrap_or_default();
        Ok(match as_url(&self.path) {
            _ if cell.is_empty() => None,
            _ if cell.starts_with(SCHEME) => Some(PathBuf::from(&*cell)),
            Some(url) => Some(
                remote::beside(url, &cell).with_context(|| self.place(row.line, column))?.into(),
            ),
            None => Some(self.path.parent().unwrap_or(Path::new("")).join(&*cell)),
        })
    }

    fn place(&self, line: u64, column: &str) -> String {
        format!("{}, line {line}, column `{column}`", self.path.display())
    }
}

fn find_local(path: &Path) -> Result<std::fs::Metadata> {
    std::fs::metadata(path).with_context(|| format!("cannot find {}", path.display()))
}
