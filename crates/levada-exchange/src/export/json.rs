//! JSON that is written as it is found.

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use std::io::Write;

/// An open object or list.
pub struct Json<'a> {
    out: &'a mut dyn Write,
    is_empty: bool,
}

pub fn document(out: &mut dyn Write, fill: impl FnOnce(&mut Json) -> Result<()>) -> Result<()> {
    enclose(out, b"{", fill, b"}\n")
}

fn enclose(
    out: &mut dyn Write,
    opening: &[u8],
    fill: impl FnOnce(&mut Json) -> Result<()>,
    closing: &[u8],
) -> Result<()> {
    out.write_all(opening)?;
    fill(&mut Json { out, is_empty: true })?;
    Ok(out.write_all(closing)?)
}

impl Json<'_> {
    fn separate(&mut self) -> Result<()> {
        let is_first = std::mem::take(&mut self.is_empty);
        Ok(self.out.write_all(if is_first { b"" } else { b"," })?)
    }

    fn write(&mut self, value: &(impl Serialize + ?Sized)) -> Result<()> {
        Ok(serde_json::to_writer(&mut self.out, value).map_err(std::io::Error::from)?)
    }

    fn name(&mut self, name: &str) -> Result<()> {
        self.separate()?;
        self.write(name)?;
        Ok(self.out.write_all(b":")?)
    }

    /// Adds to an object the fields of another, less those that are null.
    pub fn fields(&mut self, object: &Value) -> Result<()> {
        let mut fields = object.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null());
        fields.try_for_each(|(name, value)| self.name(name).and_then(|()| self.write(value)))
    }

    pub fn object(&mut self, name: &str, fill: impl FnOnce(&mut Json) -> Result<()>) -> Result<()> {
        self.name(name)?;
        enclose(self.out, b"{", fill, b"}")
    }

    pub fn list(&mut self, name: &str, fill: impl FnOnce(&mut Json) -> Result<()>) -> Result<()> {
        self.name(name)?;
        enclose(self.out, b"[", fill, b"]")
    }

    pub fn push(&mut self, item: &(impl Serialize + ?Sized)) -> Result<()> {
        self.separate()?;
        self.write(item)
    }

    /// Adds an object to a list, on a line of its own.
    pub fn push_with(&mut self, fill: impl FnOnce(&mut Json) -> Result<()>) -> Result<()> {
        self.separate()?;
        enclose(self.out, b"\n{", fill, b"}")
    }

    pub fn push_fields(&mut self, object: &Value) -> Result<()> {
        self.push_with(|item| item.fields(object))
    }
}
