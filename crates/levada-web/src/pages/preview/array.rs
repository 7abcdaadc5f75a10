//! NumPy's `.npy` files, as pictures or tables. Only the rows that are shown are read.

use super::table::{MOST_COLUMNS, MOST_ROWS};
use super::{Preview, Stored};
use anyhow::Result;

const MOST_HEADER_BYTES: usize = 4096;
const MOST_ROW_BYTES: u64 = 4 << 20;
/// A matrix with a shorter side is read more easily as a table.
const LEAST_PICTURE_SIDE: u64 = 16;
/// For whole numbers that are few and small enough to be labels. 0 is the background.
const LABEL_COLOURS: [u32; 12] = [
    0x14_1c_1e, 0x4c_c7_b4, 0xf0_b4_4c, 0xe0_6c_8a, 0x6f_9c_f0, 0xa8_d8_5c, 0xb4_8c_e8, 0xf0_8a_50,
    0xd8_e4_e4, 0x2f_85_77, 0x9a_6a_1c, 0x8a_3a_58,
];

pub struct Array {
    /// As NumPy writes it: `<f4`.
    kind: String,
    shape: Vec<u64>,
    is_by_column: bool,
    start: u64,
    /// Only if the file has as many numbers as it says, of a type that is known.
    number: Option<Number>,
}

#[derive(Clone, Copy)]
struct Number {
    class: u8,
    bytes: usize,
    is_big_endian: bool,
}

impl Number {
    fn of(kind: &str) -> Option<Self> {
        let &[order, class, bytes] = kind.as_bytes() else { return None };
        let is_known = matches!(
            (class, bytes),
            (b'b', b'1') | (b'i' | b'u', b'1' | b'2' | b'4' | b'8') | (b'f', b'4' | b'8')
        );
        is_known.then(|| Self { class, bytes: (bytes - b'0').into(), is_big_endian: order == b'>' })
    }

    /// Its bits, extended to 64 as its sign requires.
    fn bits(self, bytes: &[u8]) -> u64 {
        let push = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let bits = match self.is_big_endian {
            true => bytes.iter().fold(0, push),
            false => bytes.iter().rev().fold(0, push),
        };
        let spare = 64 - 8 * self.bytes;
        if self.class == b'i' { ((bits << spare) as i64 >> spare) as u64 } else { bits }
    }

    fn value(self, bytes: &[u8]) -> f32 {
        match (self.class, self.bytes, self.bits(bytes)) {
            (b'f', 4, bits) => f32::from_bits(bits as u32),
            (b'f', _, bits) => f64::from_bits(bits) as f32,
            (b'i', _, bits) => bits as i64 as f32,
            (_, _, bits) => bits as f32,
        }
    }

    fn text(self, bytes: &[u8]) -> String {
        match (self.class, self.bytes, self.bits(bytes)) {
            (b'f', 4, bits) => format!("{:?}", f32::from_bits(bits as u32)),
            (b'f', _, bits) => format!("{:?}", f64::from_bits(bits)),
            (b'i', _, bits) => (bits as i64).to_string(),
            (b'b', _, bits) => (bits != 0).to_string(),
            (_, _, bits) => bits.to_string(),
        }
    }
}

impl Array {
    pub fn of(stored: &Stored) -> Result<Option<Self>> {
        Ok(Self::parse(&stored.read(0, MOST_HEADER_BYTES)?, stored.size))
    }

    fn parse(head: &[u8], size: u64) -> Option<Self> {
        let (length, rest) = match *head.strip_prefix(b"\x93NUMPY")? {
            [1, _, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]), rest),
            [2 | 3, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
            _ => return None,
        };
        let header = str::from_utf8(rest.get(..length as usize)?).ok()?;
        let start = (head.len() - rest.len() + header.len()) as u64;
        let field = |name: &str| Some(header.split_once(&format!("'{name}':"))?.1.trim_start());
        let kind = field("descr")?.strip_prefix('\'').and_then(|rest| rest.split('\'').next());
        let sides = field("shape")?.strip_prefix('(')?.split_once(')')?.0.split(',').map(str::trim);
        let shape: Vec<u64> =
            sides.filter(|it| !it.is_empty()).map(|it| it.parse().ok()).collect::<Option<_>>()?;
        let is_whole = |number: &Number| {
            let bytes = shape.iter().try_fold(number.bytes as u64, |all, &it| all.checked_mul(it));
            bytes.is_some_and(|bytes| bytes > 0 && bytes <= size - start)
        };
        Some(Self {
            number: kind.and_then(Number::of).filter(is_whole),
            kind: kind.unwrap_or("records").to_owned(),
            is_by_column: field("fortran_order")?.starts_with("True"),
            shape,
            start,
        })
    }

    /// The type, height, width and channels of a picture.
    fn picture(&self) -> Option<(Number, u64, u64, u64)> {
        let (height, width, channels) = match self.shape[..] {
            [height, width] if height.min(width) >= LEAST_PICTURE_SIDE => (height, width, 1),
            [height, width, channels @ (1 | 3 | 4)] => (height, width, channels),
            _ => return None,
        };
        let number = self.number?;
        let line = if self.is_by_column { height } else { width * channels };
        (line * number.bytes as u64 <= MOST_ROW_BYTES).then_some((number, height, width, channels))
    }

    pub fn is_picture(&self) -> bool {
        self.picture().is_some()
    }

    pub fn preview(&self, stored: &Stored) -> Result<Preview> {
        let sides = Vec::from_iter(self.shape.iter().map(u64::to_string)).join(" × ");
        let name = match self.number {
            Some(Number { class: b'b', .. }) => "bool".to_owned(),
            Some(Number { class: b'f', bytes, .. }) => format!("float{}", 8 * bytes),
            Some(Number { class: b'i', bytes, .. }) => format!("int{}", 8 * bytes),
            Some(Number { bytes, .. }) => format!("uint{}", 8 * bytes),
            None => self.kind.clone(),
        };
        let note =
            format!("NumPy array of {name}, {}", if sides.is_empty() { "1" } else { &sides });
        let (height, width) = (self.shape.first().unwrap_or(&1), self.shape.get(1).unwrap_or(&1));
        let number = match self.number {
            _ if self.is_picture() => return Ok(Preview::Picture { note: Some(note) }),
            Some(number) if self.shape.len() <= 2 => number,
            _ => return Ok(Preview::None { note }),
        };
        let cell = |row: u64, column: u64| {
            let at = if self.is_by_column { column * height + row } else { row * width + column };
            Ok(number.text(&stored.read(self.start + at * number.bytes as u64, number.bytes)?))
        };
        let columns = 0..*width.min(&(MOST_COLUMNS as u64));
        let rows = (0..*height).take(MOST_ROWS);
        let rows = rows.map(|row| columns.clone().map(|column| cell(row, column)).collect());
        let rows = rows.collect::<Result<_>>()?;
        Ok(Preview::Table {
            columns: columns.map(|it| it.to_string()).collect(),
            rows,
            note: Some(note),
        })
    }

    /// Takes every so manyth pixel, so that no side is longer than `side`.
    pub fn png(&self, stored: &Stored, side: u32) -> Result<Vec<u8>> {
        let (number, height, width, channels) =
            self.picture().ok_or_else(|| anyhow::anyhow!("the array is not a picture"))?;
        let stride = height.max(width).div_ceil(side.into());
        let (rows, columns) = (height.div_ceil(stride) as usize, width.div_ceil(stride) as usize);
        let planes = channels.min(3) as usize;
        let mut values = vec![0.0; rows * columns * planes];
        let line = |first: u64, length: u64| {
            stored.read(self.start + first * number.bytes as u64, length as usize * number.bytes)
        };
        let value =
            |line: &[u8], at: usize| number.value(&line[at * number.bytes..][..number.bytes]);
        if self.is_by_column {
            for at in 0..columns * planes {
                let (column, plane) = ((at / planes) as u64, (at % planes) as u64);
                let line = line((plane * width + column * stride) * height, height)?;
                for row in 0..rows {
                    values[row * columns * planes + at] = value(&line, row * stride as usize);
                }
            }
        } else {
            for (row, values) in values.chunks_mut(columns * planes).enumerate() {
                let line = line(row as u64 * stride * width * channels, width * channels)?;
                for (at, own) in values.iter_mut().enumerate() {
                    *own = value(&line, at / planes * (stride * channels) as usize + at % planes);
                }
            }
        }
        let mut png = Vec::new();
        let mut encoder = png::Encoder::new(&mut png, columns as u32, rows as u32);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&colours(&values, number, planes))?;
        writer.finish()?;
        Ok(png)
    }
}

/// Colour images keep their levels, labels get a colour each, and all else is stretched to its range.
fn colours(values: &[f32], number: Number, planes: usize) -> Vec<u8> {
    let finite = values.iter().filter(|value| value.is_finite());
    let (low, high) = finite.fold((f32::MAX, f32::MIN), |(a, b), &it| (a.min(it), b.max(it)));
    let (low, high) = match (number.class, number.bytes, planes) {
        (b'b', ..) => (0.0, 1.0),
        (b'u', 1, 3) => (0.0, 255.0),
        (b'f', _, 3) if low >= 0.0 && high <= 1.0 => (0.0, 1.0),
        (b'i' | b'u', _, 1) if low >= 0.0 && high < LABEL_COLOURS.len() as f32 => {
            let colour = |&label: &f32| LABEL_COLOURS[label as usize].to_be_bytes();
            return values.iter().map(colour).flat_map(|[_, r, g, b]| [r, g, b]).collect();
        }
        _ => (low.min(if low == high { 0.0 } else { low }), high),
    };
    let level = |value: &f32| ((value - low) / (high - low) * 255.0).round() as u8;
    values.iter().flat_map(|value| std::iter::repeat_n(level(value), 3 / planes)).collect()
}
