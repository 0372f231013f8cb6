//! Columns as DataFusion's typed arrays, and back. A value that would change on the way is an error.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, PrimitiveArray, StringArray};
use arrow::compute::kernels::cast_utils::parse_decimal;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Decimal256Type, DecimalType, Float64Type, Int64Type,
    IntervalMonthDayNanoType, IntervalUnit, Time64MicrosecondType, TimeUnit, TimestampMicrosecondType,
};

use super::UTC;
use super::arithmetic::strict_cast;
use crate::Result;
use crate::rows::arrays::{Cells, CellsBuilder, Layout};
use crate::rows::flow::cast::type_name;
use crate::rows::flow::edit::text_of;
use crate::rows::flow::moment::{self, DAY};
use crate::rows::flow::site::bad_value;
use crate::rows::number::{Digits, to_boolean, to_float, to_integer, trim_fraction};
use crate::rows::schema::{Column, Kind, Table, Type};
use crate::rows::value::{Fit, Misfit, Value};

pub(super) const MAX_DIGITS: u8 = 76;
pub(super) const OPEN_SCALE: i8 = 20;
/// Stands for a decimal with no limits, or with wider ones than Arrow has.
pub(super) const OPEN_DECIMAL: DataType = DataType::Decimal256(MAX_DIGITS, OPEN_SCALE);

pub(super) fn arrow_type(column: &Column) -> DataType {
    let Type { kind, size, scale, array } = column.data_type;
    match kind {
        _ if array => DataType::Utf8,
        Kind::Decimal => match (size.filter(|_| !column.loose).map(u8::try_from), i8::try_from(scale)) {
            (Some(Ok(digits @ 1..=38)), Ok(scale @ 0..)) if scale as u8 <= digits => {
                DataType::Decimal128(digits, scale)
            }
            (Some(Ok(digits @ 1..=MAX_DIGITS)), Ok(scale @ 0..)) if scale as u8 <= digits => {
                DataType::Decimal256(digits, scale)
            }
            _ => OPEN_DECIMAL,
        },
        Kind::Date => DataType::Date32,
        Kind::Time => DataType::Time64(TimeUnit::Microsecond),
        Kind::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        Kind::Instant => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
        _ => Layout::of(column.data_type).arrow_type(),
    }
}

/// The `rows` of one column.
pub(super) fn to_arrow(
    table: &Table,
    index: usize,
    cells: &Cells,
    rows: impl Iterator<Item = usize>,
) -> Result<ArrayRef> {
    let (column, values) = (&table.columns[index], rows.map(|row| cells.get(row)));
    typed(column, values).map_err(|misfit| {
        let problem = match (misfit, arrow_type(column)) {
            (Misfit::Rounded | Misfit::TooLong, OPEN_DECIMAL) => {
                format!("has over 56 digits before the point or {OPEN_SCALE} after it")
            }
            (Misfit::NotANumber, _) => "is not a finite number".into(),
            _ => misfit.to_string(),
        };
        let problem = format!("cannot be computed with as {}: it {problem}", type_name(column.data_type));
        bad_value(table, &column.name, problem, "`cast` the column to text or a wider type in an earlier step")
    })
}

fn typed<'a>(column: &Column, values: impl Iterator<Item = Value<'a>>) -> Fit<ArrayRef> {
    let (kind, to) = (column.data_type.kind, arrow_type(column));
    let text = |value| text_of(value).ok_or(Misfit::WrongType);
    let micros = |value| moment::parse(&text(value)?, kind);
    match to {
        DataType::Boolean => Ok(Arc::new(gather::<BooleanArray, _>(values, to_boolean)?)),
        DataType::Int64 => primitive::<Int64Type>(to, values, to_integer),
        DataType::Float64 => primitive::<Float64Type>(to, values, |value| {
            if let Value::Float(float) = value { Ok(float) } else { to_float(value) }
        }),
        DataType::Decimal128(digits, scale) => {
            primitive::<Decimal128Type>(to, values, |value| to_decimal::<Decimal128Type>(&text(value)?, digits, scale))
        }
        DataType::Decimal256(digits, scale) => {
            primitive::<Decimal256Type>(to, values, |value| to_decimal::<Decimal256Type>(&text(value)?, digits, scale))
        }
        DataType::Date32 => primitive::<Date32Type>(to, values, |value| Ok((micros(value)? / DAY) as i32)),
        DataType::Time64(_) => primitive::<Time64MicrosecondType>(to, values, micros),
        DataType::Timestamp(..) => primitive::<TimestampMicrosecondType>(to, values, micros),
        DataType::Binary => Ok(Arc::new(gather::<BinaryArray, _>(values, |value| match value {
            Value::Bytes(bytes) => Ok(bytes),
            _ => Err(Misfit::WrongType),
        })?)),
        _ => Ok(Arc::new(gather::<StringArray, _>(values, |value| match value {
            Value::Text(padded) if kind == Kind::PaddedText => Ok(padded.trim_end_matches(' ').into()),
            _ => text(value),
        })?)),
    }
}

fn gather<'a, A: FromIterator<Option<T>>, T>(
    values: impl Iterator<Item = Value<'a>>,
    convert: impl Fn(Value<'a>) -> Fit<T>,
) -> Fit<A> {
    let converted = values.map(|value| (value != Value::Null).then(|| convert(value)).transpose());
    // Arrow's arrays want an iterator that knows its length.
    Ok(converted.collect::<Fit<Vec<_>>>()?.into_iter().collect())
}

fn primitive<'a, T: ArrowPrimitiveType>(
    to: DataType,
    values: impl Iterator<Item = Value<'a>>,
    convert: impl Fn(Value<'a>) -> Fit<T::Native>,
) -> Fit<ArrayRef> {
    Ok(Arc::new(gather::<PrimitiveArray<T>, _>(values, convert)?.with_data_type(to)))
}

pub(super) fn to_decimal<T: DecimalType>(text: &str, digits: u8, scale: i8) -> Fit<T::Native> {
    if !Digits::parse(text)?.fits_scale(scale.into()) {
        return Err(Misfit::Rounded);
    }
    parse_decimal::<T>(trim_fraction(text), digits, scale).map_err(|_| Misfit::TooLong)
}

/// `None` for what no table can hold, such as a list.
pub(super) fn ferry_type(data_type: &DataType) -> Option<Type> {
    Some(Type::of(match *data_type {
        DataType::Boolean => Kind::Boolean,
        DataType::Int8 | DataType::Int16 | DataType::UInt8 => Kind::Int16,
        DataType::Int32 | DataType::UInt16 => Kind::Int32,
        DataType::Int64 | DataType::UInt32 | DataType::UInt64 => Kind::Int64,
        DataType::Float32 => Kind::Float32,
        DataType::Float64 => Kind::Float64,
        DataType::Decimal256(digits, scale) if digits > 65 || scale >= OPEN_SCALE => Kind::Decimal,
        DataType::Decimal128(digits, scale) | DataType::Decimal256(digits, scale) if scale >= 0 => {
            return Some(Type { size: Some(digits.into()), scale: scale.into(), ..Type::of(Kind::Decimal) });
        }
        DataType::Decimal128(..) | DataType::Decimal256(..) => Kind::Decimal,
        DataType::Null | DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Kind::Text,
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => Kind::Binary,
        DataType::Date32 | DataType::Date64 => Kind::Date,
        DataType::Time32(_) | DataType::Time64(_) => Kind::Time,
        DataType::Timestamp(_, None) => Kind::Timestamp,
        DataType::Timestamp(_, Some(_)) => Kind::Instant,
        DataType::Duration(_) | DataType::Interval(_) => Kind::Interval,
        DataType::Dictionary(_, ref values) => return ferry_type(values),
        _ => return None,
    }))
}

/// `slots` gives each row's place in `array`, or `None` for NULL.
pub(super) fn from_arrow(
    table: &Table,
    index: usize,
    array: &dyn Array,
    slots: impl Iterator<Item = Option<usize>>,
) -> Result<Cells> {
    let column = &table.columns[index];
    untyped(column.data_type, array, slots).map_err(|misfit| {
        let problem = format!("does not fit its type, {}: it {misfit}", type_name(column.data_type));
        bad_value(table, &column.name, problem, "give the expression a wider type with CAST")
    })
}

fn untyped(to: Type, array: &dyn Array, slots: impl Iterator<Item = Option<usize>>) -> Fit<Cells> {
    let cast = |array: &dyn Array, to: DataType| strict_cast(array, &to).map_err(|_| Misfit::TooLong);
    let texts = |texts: Fit<Vec<Option<String>>>| Ok::<ArrayRef, Misfit>(Arc::new(StringArray::from(texts?)));
    let moments = |ticks: ArrayRef, micros: &dyn Fn(i64) -> Fit<i64>| {
        let format = |tick| moment::format(micros(tick)?, to.kind);
        texts(
            cast(&ticks, DataType::Int64)?
                .as_primitive::<Int64Type>()
                .iter()
                .map(|it| it.map(format).transpose())
                .collect(),
        )
    };
    let layout = Layout::of(to);
    let plain = match array.data_type() {
        DataType::Dictionary(_, values) => return untyped(to, &cast(array, DataType::clone(values))?, slots),
        DataType::Decimal128(..) | DataType::Decimal256(..) => {
            let spelt = cast(array, DataType::Utf8)?;
            texts(spelt.as_string::<i32>().iter().map(|it| it.map(|text| fit_decimal(text, to)).transpose()).collect())?
        }
        DataType::Date32 | DataType::Date64 => {
            moments(cast(array, DataType::Date32)?, &|days| days.checked_mul(DAY).ok_or(Misfit::TooLong))?
        }
        DataType::Time32(unit) | DataType::Time64(unit) | DataType::Timestamp(unit, _) => {
            moments(array.slice(0, array.len()), &|ticks| to_micros(ticks, *unit))?
        }
        DataType::Duration(_) | DataType::Interval(_) => {
            let spans = cast(array, DataType::Interval(IntervalUnit::MonthDayNano))?;
            let spans = spans.as_primitive::<IntervalMonthDayNanoType>().iter();
            texts(Ok(spans.map(|it| it.map(|span| interval(span.months, span.days, span.nanoseconds))).collect()))?
        }
        // By way of its shortest decimal form, so that 0.1 stays 0.1.
        DataType::Float32 => cast(&cast(array, DataType::Utf8)?, DataType::Float64)?,
        _ => cast(array, layout.arrow_type())?,
    };
    let (plain, mut cells) = (Cells::new(layout, &plain).ok_or(Misfit::WrongType)?, CellsBuilder::new(to));
    slots.for_each(|slot| cells.push(slot.map_or(Value::Null, |row| plain.get(row))));
    Ok(cells.finish())
}

/// Arrow lets a result outgrow the precision that it states.
fn fit_decimal(text: &str, to: Type) -> Fit<String> {
    let Some(size) = to.size else { return Ok(trim_fraction(text).into()) };
    let whole = text.split('.').next().unwrap_or(text).trim_start_matches(['-', '0']);
    if whole.len() as i64 + i64::from(to.scale) <= size.into() { Ok(text.into()) } else { Err(Misfit::TooLong) }
}

fn to_micros(ticks: i64, unit: TimeUnit) -> Fit<i64> {
    match unit {
        TimeUnit::Second => ticks.checked_mul(1_000_000).ok_or(Misfit::TooLong),
        TimeUnit::Millisecond => ticks.checked_mul(1000).ok_or(Misfit::TooLong),
        TimeUnit::Microsecond => Ok(ticks),
        TimeUnit::Nanosecond => (ticks % 1000 == 0).then_some(ticks / 1000).ok_or(Misfit::Rounded),
    }
}

/// ISO 8601 with a sign on each part, as PostgreSQL writes it.
fn interval(months: i32, days: i32, nanos: i64) -> String {
    const MINUTE: i64 = 60_000_000_000;
    let part = |amount: i64, unit| if amount == 0 { String::new() } else { format!("{amount}{unit}") };
    let date = [part((months / 12).into(), 'Y'), part((months % 12).into(), 'M'), part(days.into(), 'D')].concat();
    let mut time = part(nanos / MINUTE / 60, 'H') + &part(nanos / MINUTE % 60, 'M');
    if nanos % MINUTE != 0 || (date.is_empty() && time.is_empty()) {
        time += &format!("{}S", trim_fraction(&Decimal128Type::format_decimal((nanos % MINUTE).into(), 38, 9)));
    }
    if time.is_empty() { format!("P{date}") } else { format!("P{date}T{time}") }
}
