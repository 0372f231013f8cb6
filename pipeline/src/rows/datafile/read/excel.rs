//! Excel workbooks, cell by cell.

use std::fs::File;
use std::io::{self, BufReader, Read};

use calamine::{Data, DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xls, Xlsx};
use ferry_platform::disk::FileExt;

use super::grid::{Grid, Row};
use super::{DataFile, Scan};
use crate::Result;
use crate::files::OrCannot;
use crate::rows::number::float_to_text;
use crate::rows::schema::Kind;

/// The library streams an .xlsx file's sheets. It holds the rest in memory, shared text above all.
const MAX_HELD_BYTES: u64 = 256 << 20;
/// It holds all of an .xls file.
const MAX_XLS_BYTES: u64 = 64 << 20;
/// Real workbooks unpack to some 10 to 30 times their size.
const MAX_RATIO: u64 = 200;
const ALWAYS_UNPACKED: u64 = 16 << 20;
const USE_CSV: &str = "save it as CSV";

enum Book {
    New(Box<Xlsx<BufReader<File>>>),
    Old(Box<Xls<BufReader<File>>>),
}

pub(super) fn sheets(file: &DataFile) -> Result<Vec<String>> {
    check_size(file)?;
    let mut book = Book::open(file)?;
    let all = match &book {
        Book::New(book) => book.sheets_metadata().to_vec(),
        Book::Old(book) => book.sheets_metadata().to_vec(),
    };
    let setting = file.reading.sheet.as_deref();
    if let Some(name) = setting.filter(|name| *name != "*") {
        let names: Vec<_> = all.iter().map(|sheet| &sheet.name).collect();
        let found = names.iter().find(|known| known.to_lowercase() == name.to_lowercase());
        let absent = || file.fault(format!("has no sheet {name:?}, only {names:?}"), "correct `sheet`");
        return Ok(vec![found.ok_or_else(absent)?.to_string()]);
    }
    let mut used = Vec::new();
    for sheet in all.into_iter().filter(|it| it.typ == SheetType::WorkSheet && it.visible == SheetVisible::Visible) {
        if !book.cells(file, &sheet.name, |_, value| Ok(*value == DataRef::Empty))? {
            used.push(sheet.name);
        }
    }
    if used.len() > 1 && setting.is_none() {
        let remedy = "set `sheet` to the one to read, or to \"*\" for a table of each";
        return Err(file.fault(format!("has data in several sheets: {used:?}"), remedy));
    }
    Ok(used)
}

pub(super) fn read(file: &DataFile, sheet: &str, scan: &mut Scan<'_>) -> Result<()> {
    let (mut grid, mut row, mut last) = (Grid::new(file, scan), Row::default(), None);
    Book::open(file)?.cells(file, sheet, |(index, column), value| {
        let line = u64::from(index) + 1;
        if last.replace((index, column)) >= Some((index, column)) {
            return Err(file.damaged());
        }
        if line != row.record.line {
            grid.push(&row)?;
            row.record.reset(line);
        }
        let mut put = |kind, text: &str| row.record.put(column as usize, kind, text);
        match value {
            DataRef::Empty => {}
            DataRef::String(text) | DataRef::DurationIso(text) => put(Kind::Text, text),
            DataRef::SharedString(text) => put(Kind::Text, text),
            DataRef::Error(error) => put(Kind::Text, &error.to_string()),
            DataRef::Bool(flag) => put(Kind::Boolean, &flag.to_string()),
            DataRef::Int(integer) => put(Kind::Int64, &integer.to_string()),
            DataRef::Float(float) if float.fract() == 0.0 && float.abs() < 1e15 => put(Kind::Int64, &float.to_string()),
            DataRef::Float(float) => put(Kind::Float64, &float_to_text(*float)),
            DataRef::DateTimeIso(text) => put(Kind::Text, &text.replacen('T', " ", 1)),
            DataRef::DateTime(serial) => {
                let problem = || format!("the date in column {} is one that Excel cannot show", column + 1);
                let (kind, text) = moment(serial).ok_or_else(|| file.fault_at(line, problem(), "correct it"))?;
                put(kind, &text);
            }
        }
        if row.record.bytes() > super::MAX_ROW_BYTES { Err(file.row_too_large(line)) } else { Ok(true) }
    })?;
    grid.push(&row)?;
    grid.finish()
}

/// To the millisecond, as Excel keeps it.
fn moment(serial: &ExcelDateTime) -> Option<(Kind, String)> {
    let days = serial.as_f64();
    let clock = |millis: u64| {
        let fraction = format!(".{:03}", millis % 1000);
        let (seconds, fraction) = (millis / 1000, fraction.trim_end_matches('0').trim_end_matches('.'));
        format!("{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
    };
    let millis = (days.abs() * 86_400_000.0).round() as u64;
    if days >= 0.0 && millis < 86_400_000 {
        return Some((Kind::Time, clock(millis)));
    }
    if serial.is_duration() {
        return Some((Kind::Text, format!("{}{}", if days < 0.0 { "-" } else { "" }, clock(millis))));
    }
    let (year, month, day, ..) = serial.to_ymd_hms_milli();
    // Excel believes in a 29 February 1900.
    let date = jiff::civil::Date::new(year as i16, month as i8, day as i8).ok();
    let date = date.filter(|_| (0.0..2_958_466.0).contains(&days))?;
    Some(match millis % 86_400_000 {
        0 => (Kind::Date, date.to_string()),
        time => (Kind::Timestamp, format!("{date} {}", clock(time))),
    })
}

/// By its signature, since programs name either kind `.xls`.
fn is_xls(file: &DataFile) -> bool {
    let mut signature = [0; 4];
    file.file.read_exact_at(&mut signature, 0).is_ok() && signature == *b"\xd0\xcf\x11\xe0"
}

/// Unpacks to count, since a zip file may lie about its sizes.
fn check_size(file: &DataFile) -> Result<()> {
    let packed = file.file.metadata().or_cannot("read", &file.name)?.len();
    if is_xls(file) {
        let too_large = || file.fault(format!("is larger than {} MiB", MAX_XLS_BYTES >> 20), USE_CSV);
        return if packed > MAX_XLS_BYTES { Err(too_large()) } else { Ok(()) };
    }
    let mut archive = zip::ZipArchive::new(BufReader::new(file.rewound()?)).map_err(|_| file.damaged())?;
    let (mut room, mut held) = (packed.saturating_mul(MAX_RATIO).max(ALWAYS_UNPACKED), 0);
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(|_| file.damaged())?;
        let is_streamed = [&b"xl/worksheets/"[..], b"xl/media/"].iter().any(|it| part.name_raw().starts_with(it));
        let bytes = io::copy(&mut part.take(room + 1), &mut io::sink()).map_err(|_| file.damaged())?;
        let bomb = || file.fault(format!("unpacks to more than {MAX_RATIO} times its size"), USE_CSV);
        room = room.checked_sub(bytes).ok_or_else(bomb)?;
        held += if is_streamed { 0 } else { bytes };
        if held > MAX_HELD_BYTES {
            return Err(file.fault(format!("has more than {} MiB of shared text", MAX_HELD_BYTES >> 20), USE_CSV));
        }
    }
    Ok(())
}

impl Book {
    fn open(file: &DataFile) -> Result<Self> {
        let bytes = BufReader::new(file.rewound()?);
        let book = match is_xls(file) {
            true => Xls::new(bytes).ok().map(|book| Self::Old(book.into())),
            false => Xlsx::new(bytes).ok().map(|book| Self::New(book.into())),
        };
        book.ok_or_else(|| file.damaged())
    }

    /// Goes on while `each` says so, and returns whether it reached the end.
    fn cells(
        &mut self,
        file: &DataFile,
        sheet: &str,
        mut each: impl FnMut((u32, u32), &DataRef<'_>) -> Result<bool>,
    ) -> Result<bool> {
        match self {
            Self::New(book) => {
                let mut cells = book.worksheet_cells_reader(sheet).map_err(|_| file.damaged())?;
                while let Some(cell) = cells.next_cell_with_formula().map_err(|_| file.damaged())? {
                    if cell.formula.is_some() && cell.value == DataRef::Empty {
                        let problem = format!("the formula in column {} was never calculated", cell.pos.1 + 1);
                        return Err(file.fault_at(u64::from(cell.pos.0) + 1, problem, "open the workbook and save it"));
                    }
                    if !each(cell.pos, &cell.value)? {
                        return Ok(false);
                    }
                }
            }
            Self::Old(book) => {
                let range = book.worksheet_range(sheet).map_err(|_| file.damaged())?;
                let (top, left) = range.start().unwrap_or_default();
                for (row, column, value) in range.used_cells() {
                    if !each((top + row as u32, left + column as u32), &borrowed(value))? {
                        return Ok(false);
                    }
                }
            }
        }
        Ok(true)
    }
}

fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Empty => DataRef::Empty,
        Data::Int(integer) => DataRef::Int(*integer),
        Data::Float(float) => DataRef::Float(*float),
        Data::Bool(flag) => DataRef::Bool(*flag),
        Data::DateTime(serial) => DataRef::DateTime(*serial),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => DataRef::SharedString(text),
    }
}
