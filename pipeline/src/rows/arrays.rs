//! Values into Arrow arrays, and out again.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray, BooleanBuilder, Float64Array, Float64Builder,
    Int64Array, Int64Builder, StringArray, StringBuilder,
};
use arrow::datatypes::DataType;

use super::schema::{Kind, Type};
use super::value::Value;

/// How one batch holds one column. The numbers are those on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Layout {
    Bool = 1,
    Int = 2,
    Float = 3,
    Text = 4,
    Bytes = 5,
    /// Tagged values, for a loose column whose values in this batch are not all of its type.
    Mixed = 6,
}

impl Layout {
    pub(super) const ALL: [Self; 6] = [Self::Bool, Self::Int, Self::Float, Self::Text, Self::Bytes, Self::Mixed];

    pub(super) fn of(data_type: Type) -> Self {
        match data_type.kind {
            _ if data_type.array => Self::Text,
            Kind::Boolean => Self::Bool,
            Kind::Int16 | Kind::Int32 | Kind::Int64 => Self::Int,
            Kind::Float32 | Kind::Float64 => Self::Float,
            Kind::Binary => Self::Bytes,
            _ => Self::Text,
        }
    }

    pub(super) fn arrow_type(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Text => DataType::Utf8,
            Self::Bytes | Self::Mixed => DataType::Binary,
        }
    }
}

/// One column of one batch.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Cells {
    Bool(BooleanArray),
    Int(Int64Array),
    Float(Float64Array),
    Text(StringArray),
    Bytes(BinaryArray),
    /// Every element is a well-formed tagged value.
    Mixed(BinaryArray),
}

impl Cells {
    /// `None` unless the array is what the layout says.
    pub(super) fn new(layout: Layout, array: &dyn Array) -> Option<Self> {
        Some(match layout {
            Layout::Bool => Self::Bool(array.as_boolean_opt()?.clone()),
            Layout::Int => Self::Int(array.as_primitive_opt()?.clone()),
            Layout::Float => Self::Float(array.as_primitive_opt()?.clone()),
            Layout::Text => Self::Text(array.as_string_opt()?.clone()),
            Layout::Bytes => Self::Bytes(array.as_binary_opt()?.clone()),
            Layout::Mixed => {
                let array: &BinaryArray = array.as_binary_opt()?;
                let well_formed = array.iter().flatten().all(|tagged| Value::from_tagged(tagged).is_some());
                well_formed.then(|| Self::Mixed(array.clone()))?
            }
        })
    }

    pub(super) fn to_arrow(&self) -> (Layout, ArrayRef) {
        match self {
            Self::Bool(array) => (Layout::Bool, Arc::new(array.clone())),
            Self::Int(array) => (Layout::Int, Arc::new(array.clone())),
            Self::Float(array) => (Layout::Float, Arc::new(array.clone())),
            Self::Text(array) => (Layout::Text, Arc::new(array.clone())),
            Self::Bytes(array) => (Layout::Bytes, Arc::new(array.clone())),
            Self::Mixed(array) => (Layout::Mixed, Arc::new(array.clone())),
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, row: usize) -> Value<'_> {
        match self {
            Self::Bool(array) if array.is_valid(row) => Value::Bool(array.value(row)),
            Self::Int(array) if array.is_valid(row) => Value::Int(array.value(row)),
            Self::Float(array) if array.is_valid(row) => Value::Float(array.value(row)),
            Self::Text(array) if array.is_valid(row) => Value::Text(array.value(row)),
            Self::Bytes(array) if array.is_valid(row) => Value::Bytes(array.value(row)),
            Self::Mixed(array) if array.is_valid(row) => {
                Value::from_tagged(array.value(row)).expect("tagged values are checked when the column is made")
            }
            _ => Value::Null,
        }
    }
}

/// Starts in the layout of the column's type, and turns mixed at the first value of another.
pub(super) enum CellsBuilder {
    Bool(BooleanBuilder),
    Int(Int64Builder),
    Float(Float64Builder),
    Text(StringBuilder),
    Bytes(BinaryBuilder),
    Mixed(BinaryBuilder),
}

impl CellsBuilder {
    pub(super) fn new(data_type: Type) -> Self {
        match Layout::of(data_type) {
            Layout::Bool => Self::Bool(BooleanBuilder::new()),
            Layout::Int => Self::Int(Int64Builder::new()),
            Layout::Float => Self::Float(Float64Builder::new()),
            Layout::Text => Self::Text(StringBuilder::new()),
            Layout::Bytes => Self::Bytes(BinaryBuilder::new()),
            Layout::Mixed => Self::Mixed(BinaryBuilder::new()),
        }
    }

    #[inline]
    pub(super) fn push(&mut self, value: Value<'_>) {
        match (&mut *self, value) {
            (Self::Bool(cells), Value::Bool(value)) => cells.append_value(value),
            (Self::Int(cells), Value::Int(value)) => cells.append_value(value),
            (Self::Float(cells), Value::Float(value)) => cells.append_value(value),
            (Self::Text(cells), Value::Text(value)) => cells.append_value(value),
            (Self::Bytes(cells), Value::Bytes(value)) => cells.append_value(value),
            (Self::Bool(cells), Value::Null) => cells.append_null(),
            (Self::Int(cells), Value::Null) => cells.append_null(),
            (Self::Float(cells), Value::Null) => cells.append_null(),
            (Self::Text(cells), Value::Null) => cells.append_null(),
            (Self::Bytes(cells) | Self::Mixed(cells), Value::Null) => cells.append_null(),
            (Self::Mixed(cells), value) => cells.append_value(value.to_tagged()),
            (_, stranger) => self.turn_mixed(stranger),
        }
    }

    #[cold]
    fn turn_mixed(&mut self, stranger: Value<'_>) {
        let earlier = std::mem::replace(self, Self::Mixed(BinaryBuilder::new())).finish();
        (0..earlier.to_arrow().1.len()).for_each(|row| self.push(earlier.get(row)));
        self.push(stranger);
    }

    pub(super) fn finish(self) -> Cells {
        match self {
            Self::Bool(mut cells) => Cells::Bool(cells.finish()),
            Self::Int(mut cells) => Cells::Int(cells.finish()),
            Self::Float(mut cells) => Cells::Float(cells.finish()),
            Self::Text(mut cells) => Cells::Text(cells.finish()),
            Self::Bytes(mut cells) => Cells::Bytes(cells.finish()),
            Self::Mixed(mut cells) => Cells::Mixed(cells.finish()),
        }
    }
}
