//! PostgreSQL's count of days. It reaches the year 5,874,897, far past any library's calendar.
//!
//! Both ways work in 400-year eras whose years begin in March, so that the leap day comes last.

pub(super) const MICROS_PER_DAY: i64 = 86_400_000_000;
const DAYS_PER_ERA: i64 = 146_097;
/// From 1 March of the year 0 to 1 January 2000.
const DAYS_TO_EPOCH: i64 = 730_425;

/// Year, month and day. The year 0 is 1 BC.
#[inline]
pub(super) fn civil_from_days(days: i64) -> (i64, u64, u64) {
    let days = days + DAYS_TO_EPOCH;
    let (era, of_era) = (days.div_euclid(DAYS_PER_ERA), days.rem_euclid(DAYS_PER_ERA) as u64);
    let year = (of_era - of_era / 1460 + of_era / 36_524 - of_era / 146_096) / 365;
    let of_year = of_era - (365 * year + year / 4 - year / 100);
    let from_march = (5 * of_year + 2) / 153;
    let month = (from_march + 2) % 12 + 1;
    (400 * era + year as i64 + i64::from(month <= 2), month, of_year - (153 * from_march + 2) / 5 + 1)
}

/// `None` unless there is such a day, in the years 1 to 9999.
#[inline]
pub(super) fn days_from_civil(year: u32, month: u32, day: u32) -> Option<i64> {
    jiff::civil::Date::new(
        year.try_into().ok().filter(|&year| year > 0)?,
        month.try_into().ok()?,
        day.try_into().ok()?,
    )
    .ok()?;
    let (year, from_march) = (year - u32::from(month <= 2), (month + 9) % 12);
    let days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * from_march + 2) / 5 + day - 1;
    Some(i64::from(days) - DAYS_TO_EPOCH)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_day_agrees_with_another_calendar() {
        let (epoch, first) = (jiff::civil::date(2000, 1, 1), jiff::civil::date(1, 1, 1));
        for date in first.series(jiff::Span::new().days(13)) {
            let (days, (year, month, day)) =
                (date.duration_since(epoch).as_hours() / 24, (date.year(), date.month(), date.day()));
            assert_eq!(civil_from_days(days), (year.into(), month as u64, day as u64));
            assert_eq!(days_from_civil(year as u32, month as u32, day as u32), Some(days));
        }
        assert_eq!([(2023, 2, 29), (0, 1, 1), (2021, 0, 17)].map(|(y, m, d)| days_from_civil(y, m, d)), [None; 3]);
    }
}
