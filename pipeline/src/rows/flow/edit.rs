//! Changes to a batch's rows.
//!
//! Arrow's kernels hide a value by marking it null and leave its bytes in the buffer, which would then travel. So
//! every column that loses values is built anew.

use std::borrow::Cow;

use arrow::array::{Array, BooleanArray};
use bytes::Bytes;

use crate::rows::arrays::{Cells, CellsBuilder};
use crate::rows::batch::{Operation, Rows};
use crate::rows::number::{Digits, to_text, trim_fraction};
use crate::rows::schema::{Kind, Table, Type};
use crate::rows::value::Value;

/// Well above what an input yields, so that few batches are cut.
const SPLIT_BYTES: usize = 8 << 20;

/// What a step decides for a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Keep,
    Drop,
    /// Only its key goes on, as a deletion.
    Delete,
}

impl Fate {
    pub(super) fn of(is_wanted: bool, deletes: bool) -> Self {
        match (is_wanted, deletes) {
            (true, _) => Self::Keep,
            (false, true) => Self::Delete,
            (false, false) => Self::Drop,
        }
    }
}

impl Rows {
    /// Rows that are encoded only once the last step is done with them.
    pub(super) fn edited(count: usize, columns: Vec<Cells>, operations: Vec<Operation>) -> Self {
        Self { count, columns, operations: Operation::unless_plain(operations), encoded: Bytes::new() }
    }

    pub(super) fn is_edited(&self) -> bool {
        self.encoded.is_empty()
    }

    pub(super) fn columns_mut(&mut self) -> &mut Vec<Cells> {
        self.encoded = Bytes::new();
        &mut self.columns
    }

    /// Replaces a column, or adds the next.
    pub(super) fn put(&mut self, index: usize, cells: Cells) {
        match self.columns_mut().get_mut(index) {
            Some(column) => *column = cells,
            None => self.columns.push(cells),
        }
    }

    /// Adds the column of `load_time`.
    pub(super) fn stamp(&mut self, instant: &str) {
        let times = (0..self.count).map(|row| if self.is_deleted(row) { Value::Null } else { Value::Text(instant) });
        self.put(self.columns.len(), column_of(Type::of(Kind::Instant), times));
    }

    /// The rows that are not deletions.
    pub(super) fn live(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.count).filter(|&row| !self.is_deleted(row))
    }

    /// Whether the row has only its key. A deletion from a table without one has all of its values.
    pub(super) fn is_bare(&self, table: &Table, row: usize) -> bool {
        !table.key.is_empty() && self.is_deleted(row)
    }

    pub(super) fn sift(self, table: &Table, fates: &[Fate]) -> Self {
        if fates.iter().all(|&fate| fate == Fate::Keep) {
            return self;
        }
        if !fates.contains(&Fate::Delete) {
            return self.keep(&fates.iter().map(|&fate| fate == Fate::Keep).collect::<Vec<_>>().into());
        }
        let staying = || (0..self.count).filter(|&row| fates[row] != Fate::Drop);
        let columns = self.columns.iter().zip(&table.columns).enumerate().map(|(index, (cells, column))| {
            let is_key = table.key.contains(&index);
            let value = |row| if is_key || fates[row] == Fate::Keep { cells.get(row) } else { Value::Null };
            column_of(column.data_type, staying().map(value))
        });
        let operation = |row: usize| if fates[row] == Fate::Delete { Operation::Delete } else { self.operation(row) };
        Self::edited(staying().count(), columns.collect(), staying().map(operation).collect())
    }

    fn keep(&self, wanted: &BooleanArray) -> Self {
        let columns = self.columns.iter().map(|cells| {
            let (layout, array) = cells.to_arrow();
            let kept = arrow::compute::filter(&array, wanted).ok().and_then(|kept| Cells::new(layout, &kept));
            kept.expect("a filter as long as its array keeps the array's type")
        });
        let operations = self.operations.iter().zip(wanted.values()).filter_map(|(&it, wanted)| wanted.then_some(it));
        Self::edited(wanted.true_count(), columns.collect(), operations.collect())
    }

    pub(super) fn split(self, table: &Table) -> Vec<Self> {
        let bytes: usize = self.columns.iter().map(|cells| cells.to_arrow().1.get_buffer_memory_size()).sum();
        if !self.is_edited() || (bytes <= SPLIT_BYTES && self.count <= Self::MAX_COUNT) {
            return vec![self];
        }
        let (mut parts, mut start, mut bytes) = (Vec::new(), 0, 0);
        for end in 1..=self.count {
            bytes += self.columns.iter().map(|cells| cells.get(end - 1).size()).sum::<usize>();
            if bytes >= SPLIT_BYTES / 4 || end - start == Self::MAX_COUNT || end == self.count {
                let columns = self.columns.iter().zip(&table.columns);
                let columns =
                    columns.map(|(cells, column)| column_of(column.data_type, (start..end).map(|row| cells.get(row))));
                let operations = self.operations.get(start..end).unwrap_or_default().to_vec();
                parts.push(Self::edited(end - start, columns.collect(), operations));
                (start, bytes) = (end, 0);
            }
        }
        parts
    }
}

pub(super) fn column_of<'a>(data_type: Type, values: impl IntoIterator<Item = Value<'a>>) -> Cells {
    let mut cells = CellsBuilder::new(data_type);
    values.into_iter().for_each(|value| cells.push(value));
    cells.finish()
}

/// `None` for NULL and for bytes.
pub(super) fn text_of(value: Value<'_>) -> Option<Cow<'_, str>> {
    to_text(value).ok()
}

/// What is hashed and compared: the same for 42, 42.0 and '42', so that columns of different types still match.
pub(super) fn identity(value: Value<'_>, data_type: Type) -> Option<Cow<'_, [u8]>> {
    Some(match (value, data_type.kind) {
        (Value::Text(text), Kind::Decimal) if Digits::parse(text).is_ok() => trim_fraction(text).as_bytes().into(),
        (Value::Text(text), Kind::PaddedText) => text.trim_end_matches(' ').as_bytes().into(),
        (Value::Text(text), _) => text.as_bytes().into(),
        (Value::Bytes(bytes) | Value::RawText(bytes), _) => bytes.into(),
        _ => text_of(value)?.into_owned().into_bytes().into(),
    })
}

/// Feeds some of a row's columns to `hasher`, each as its `identity`.
pub(super) fn fingerprint(
    mut hasher: blake3::Hasher,
    table: &Table,
    rows: &Rows,
    row: usize,
    columns: &[usize],
) -> [u8; 32] {
    for &index in columns {
        match identity(rows.columns[index].get(row), table.columns[index].data_type) {
            Some(bytes) => hasher.update(&(bytes.len() as u64).to_be_bytes()).update(&bytes),
            None => hasher.update(&u64::MAX.to_be_bytes()),
        };
    }
    hasher.finalize().into()
}
