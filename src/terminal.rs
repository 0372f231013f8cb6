//! Writing for people.

use std::fmt::Display;
use std::io::{self, Write};

use console::{Alignment, measure_text_width, pad_str, style};
use ferry_node::control::Reply;
use ferry_node::report::printable;

/// As `println!`, but with an error in place of a panic.
macro_rules! say {
    ($($line:tt)*) => {{
        use std::io::Write;
        $crate::terminal::forgive_closed_pipe(writeln!(std::io::stdout(), $($line)*))
    }};
}
pub(crate) use say;

/// The work goes on unread, so that `ferry verify | head` still exits with its verdict.
pub(crate) fn forgive_closed_pipe(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// One line on standard error, such as "warning: …".
pub(crate) fn complain(label: &str, message: impl Display) {
    let label = match label {
        "error" => style(label).red().bold(),
        "warning" => style(label).yellow().bold(),
        _ => style(label).bold(),
    };
    let _ = writeln!(io::stderr(), "{}: {}", label.for_stderr(), printable(&message.to_string()));
}

pub(crate) fn warn_of(reply: &Reply) {
    if let Reply::Warning(warning) = reply {
        complain("warning", warning);
    }
}

/// Prints rows under a heading, in columns that line up for Chinese too. Prints nothing if there are no rows.
pub(crate) fn section(heading: &str, rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<()> {
    let rows: Vec<Vec<_>> = rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    if rows.is_empty() {
        return Ok(());
    }
    say!("\n{}", style(heading).bold())?;
    // A row's last cell may be a long sentence, and widens no column.
    let width = |column: usize| {
        let cells = rows.iter().filter(|row| column + 1 < row.len());
        cells.map(|row| measure_text_width(&row[column])).max().unwrap_or_default()
    };
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or_default()).map(width).collect();
    for row in &rows {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| pad_str(cell, width, Alignment::Left, None));
        say!("  {}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

pub(crate) fn local(time: jiff::Timestamp) -> String {
    time.to_zoned(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}
