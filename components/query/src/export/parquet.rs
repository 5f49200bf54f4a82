//! Writes typed columns as a Parquet file.

use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical, ZstdLevel};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type as Schema;

use super::columns::Type;

/// A row group ends at so many rows, or so many bytes of values.
const GROUP_ROWS: u32 = 1 << 18;
const GROUP_BYTES: usize = 48 << 20;

/// The values of a row group, as text, each with its row and its end.
#[derive(Default)]
struct Column {
    text: Vec<u8>,
    cells: Vec<(u32, usize)>,
}

pub struct Parquet {
    file: SerializedFileWriter<Vec<u8>>,
    columns: Vec<Column>,
    rows: u32,
    bytes: usize,
}

fn parsed<T: std::str::FromStr>(cells: impl Iterator<Item = bytes::Bytes>) -> Result<Vec<T>> {
    let parse = |cell: bytes::Bytes| str::from_utf8(&cell).ok()?.parse().ok();
    cells
        .map(parse)
        .collect::<Option<_>>()
        .ok_or_else(|| ParquetError::General("a value is not of its column's type".to_owned()))
}

impl Parquet {
    pub fn new(columns: &[(String, Type)]) -> Result<Self> {
        let field = |(name, kind): &(String, Type)| {
            let (physical, logical) = match kind {
                Type::Boolean => (Physical::BOOLEAN, None),
                Type::Integer => (Physical::INT64, None),
                Type::Float => (Physical::DOUBLE, None),
                Type::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
                Type::Time => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
            };
            let builder = Schema::primitive_type_builder(name, physical).with_repetition(Repetition::OPTIONAL);
            builder.with_logical_type(logical).build().map(Arc::new)
        };
        let fields = columns.iter().map(field).collect::<Result<_>>()?;
        let schema = Schema::group_type_builder("record").with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::try_new(3)?)).build();
        let file = SerializedFileWriter::new(Vec::new(), schema.into(), properties.into())?;
        Ok(Self { file, columns: columns.iter().map(|_| Column::default()).collect(), rows: 0, bytes: 0 })
    }

    /// Gives the current row a value in `column`. Bytes that are not UTF-8 are replaced.
    pub fn add(&mut self, column: usize, text: &[u8]) {
        let column = &mut self.columns[column];
        column.text.extend_from_slice(String::from_utf8_lossy(text).as_bytes());
        column.cells.push((self.rows, column.text.len()));
        self.bytes += text.len() + size_of::<(u32, usize)>();
    }

    /// Adds to `out` whatever more of the file there is then.
    pub fn end_row(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.rows += 1;
        if self.rows == GROUP_ROWS || self.bytes >= GROUP_BYTES {
            self.end_group()?;
            out.append(self.file.inner_mut());
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for column in &mut self.columns {
            let (Column { text, cells }, mut is_there) = (std::mem::take(column), vec![0; self.rows as usize]);
            cells.iter().for_each(|&(row, _)| is_there[row as usize] = 1);
            let text = bytes::Bytes::from(text);
            let values = cells.iter().scan(0, |start, &(_, end)| Some(text.slice(std::mem::replace(start, end)..end)));
            let Some(mut writer) = group.next_column()? else { break };
            match writer.untyped() {
                ColumnWriter::BoolColumnWriter(typed) => typed.write_batch(&parsed(values)?, Some(&is_there), None),
                ColumnWriter::Int64ColumnWriter(typed) => typed.write_batch(&parsed(values)?, Some(&is_there), None),
                ColumnWriter::DoubleColumnWriter(typed) => typed.write_batch(&parsed(values)?, Some(&is_there), None),
                ColumnWriter::ByteArrayColumnWriter(typed) => {
                    typed.write_batch(&values.map(ByteArray::from).collect::<Vec<_>>(), Some(&is_there), None)
                }
                _ => unreachable!("no column has another type"),
            }?;
            writer.close()?;
        }
        (self.rows, self.bytes) = (0, 0);
        group.close().map(drop)
    }

    /// Gives the rest of the file.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        if self.rows > 0 {
            self.end_group()?;
        }
        self.file.into_inner()
    }
}
