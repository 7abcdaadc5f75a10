//! A frame: a JSON head, a table of numbers, and the bytes of documents.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, ErrorKind, Read, Write};

const MAGIC: &[u8; 4] = b"LVDA";

/// The most that head, table and payload may take together.
pub const MAX_FRAME_BYTES: usize = 64 << 20;

#[derive(Debug, PartialEq)]
pub struct Frame<H> {
    pub head: H,
    pub table: Vec<u64>,
    pub payload: Vec<u8>,
}

impl<H> Frame<H> {
    pub fn new(head: H) -> Self {
        Self { head, table: Vec::new(), payload: Vec::new() }
    }
}

impl<H: Serialize> Frame<H> {
    pub fn write(&self, stream: &mut impl Write) -> io::Result<()> {
        let head = serde_json::to_vec(&self.head)?;
        let lengths = [head.len(), self.table.len() * 8, self.payload.len()];
        check_size(lengths)?;
        let mut start = Vec::with_capacity(16 + lengths[0] + lengths[1]);
        start.extend(MAGIC);
        start.extend(lengths.iter().flat_map(|&length| (length as u32).to_le_bytes()));
        start.extend(head);
        start.extend(self.table.iter().flat_map(|number| number.to_le_bytes()));
        stream.write_all(&start)?;
        stream.write_all(&self.payload)
    }
}

impl<H: DeserializeOwned> Frame<H> {
    /// Fails with `UnexpectedEof` when the stream ends, and `InvalidData` when it holds no frame.
    pub fn read(stream: &mut impl Read) -> io::Result<Self> {
        Self::read_with(stream, |head| serde_json::from_slice(head))
    }

    /// The same, with another parser for the head.
    pub fn read_with(
        stream: &mut impl Read,
        parse: impl FnOnce(&[u8]) -> serde_json::Result<H>,
    ) -> io::Result<Self> {
        // Byte by byte would be slow, but four at a time soon unmasks a program that prints text.
        let mut magic = [0; 4];
        stream.read_exact(&mut magic)?;
        if magic != *MAGIC {
            return Err(invalid(format!("a frame starts with \"{}\"", magic.escape_ascii())));
        }
        let mut lengths = [[0; 4]; 3];
        stream.read_exact(lengths.as_flattened_mut())?;
        let lengths = lengths.map(|bytes| u32::from_le_bytes(bytes) as usize);
        check_size(lengths)?;
        let mut start = vec![0; lengths[0] + lengths[1]];
        stream.read_exact(&mut start)?;
        let (head, table) = start.split_at(lengths[0]);
        let head = parse(head).map_err(|e| invalid(format!("in a head: {e}")))?;
        let (table, []) = table.as_chunks() else {
            return Err(invalid("a table's length is not a multiple of 8".into()));
        };
        let table = table.iter().copied().map(u64::from_le_bytes).collect();
        // Unlike `read_exact`, this need not fill the buffer with zeros first.
        let mut payload = Vec::with_capacity(lengths[2]);
        if stream.take(lengths[2] as u64).read_to_end(&mut payload)? < lengths[2] {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(Self { head, table, payload })
    }
}

fn check_size(lengths: [usize; 3]) -> io::Result<()> {
    match lengths.iter().map(|&length| length as u64).sum::<u64>() {
        size if size <= MAX_FRAME_BYTES as u64 => Ok(()),
        size => Err(invalid(format!(
            "a frame of {size} bytes is over the limit of {} MiB",
            MAX_FRAME_BYTES >> 20
        ))),
    }
}

fn invalid(message: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn sample() -> (Frame<Value>, Vec<u8>) {
        let frame = Frame { head: json!({"a": 1}), table: vec![2, 1 << 40], payload: b"hi".into() };
        let mut bytes = Vec::new();
        frame.write(&mut bytes).unwrap();
        (frame, bytes)
    }

    fn refusal(mut bytes: &[u8]) -> io::Error {
        Frame::<Value>::read(&mut bytes).unwrap_err()
    }

    #[test]
    fn a_frame_is_read_as_written() {
        let (frame, bytes) = sample();
        assert!(bytes.starts_with(b"LVDA\x07\0\0\0\x10\0\0\0\x02\0\0\0{\"a\":1}\x02\0"));
        assert_eq!(Frame::read(&mut &bytes[..]).unwrap(), frame);
    }

    #[test]
    fn a_cut_frame_is_the_end_of_the_stream() {
        let (_, bytes) = sample();
        for length in 0..bytes.len() {
            assert_eq!(refusal(&bytes[..length]).kind(), ErrorKind::UnexpectedEof);
        }
    }

    #[test]
    fn text_and_oversized_frames_are_refused_before_their_end() {
        assert!(refusal(b"usage").to_string().contains("\"usag\""));
        assert!(refusal(b"LVDA\0\0\0\0\0\0\0\0\x01\0\0\x04").to_string().contains("64 MiB"));
        assert!(refusal(b"LVDA\x01\0\0\0\x01\0\0\0\0\0\0\x001x").to_string().contains("of 8"));
    }
}
