//! Days, in the local time zone.

use std::str::FromStr;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use longhaul_providers::Seconds;
use longhaul_store::reports::Period;
use serde::Deserialize;

use super::{ReportError, Result};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Day {
    On(Date),
    /// This many days before today.
    Back(u16),
}

impl FromStr for Day {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Day, String> {
        let counted = || {
            text.strip_suffix('d')?
                .parse::<u16>()
                .ok()?
                .checked_sub(1)
                .map(Day::Back)
        };
        match text {
            "today" => Ok(Day::Back(0)),
            "yesterday" => Ok(Day::Back(1)),
            _ => counted().or_else(|| text.parse().ok().map(Day::On)).ok_or_else(|| {
                format!(
                    "{text:?} is no day; write 2027-01-31, today, yesterday, or 7d for the first of the last 7 days"
                )
            }),
        }
    }
}

impl TryFrom<String> for Day {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<Day, String> {
        text.parse()
    }
}

impl Day {
    pub fn date(self, now: Seconds) -> Date {
        match self {
            Day::On(date) => date,
            Day::Back(days) => local(now).date().saturating_sub(Span::new().days(days)),
        }
    }
}

/// Both ends count.
#[derive(Clone, Copy, Debug, Default, clap::Args, Deserialize)]
pub struct Days {
    /// The first day: 2027-01-31, today, yesterday, or 7d for the last 7 days
    #[arg(long, value_name = "DAY")]
    pub since: Option<Day>,
    /// The last day
    #[arg(long, value_name = "DAY")]
    pub until: Option<Day>,
}

impl Days {
    pub fn period(self, now: Seconds) -> Result<Period> {
        let [since, until] = [self.since, self.until].map(|day| day.map(|day| day.date(now)));
        if let (Some(since), Some(until)) = (since, until)
            && since > until
        {
            return Err(ReportError::Invalid(format!(
                "the first day, {since}, is after the last, {until}"
            )));
        }
        let to = until
            .and_then(|last| last.tomorrow().ok())
            .map_or(Period::ALL.to, midnight);
        Ok(Period {
            from: since.map_or(Period::ALL.from, midnight),
            to,
        })
    }

    pub fn in_words(self, now: Seconds) -> String {
        match [self.since, self.until].map(|day| day.map(|day| day.date(now))) {
            [None, None] => "in all".to_owned(),
            [Some(since), None] => format!("since {since}"),
            [None, Some(until)] => format!("up to {until}"),
            [Some(since), Some(until)] => format!("from {since} to {until}"),
        }
    }
}

pub fn local(at: Seconds) -> ZonedDateTime {
    Timestamp::from_second(at as i64)
        .unwrap_or_default()
        .to_zoned_datetime(TimeZone::system())
}

/// When the day starts.
pub fn midnight(date: Date) -> Seconds {
    let out_of_range = if date.year() < 0 {
        Period::ALL.from
    } else {
        Period::ALL.to
    };
    date.to_zoned_datetime(TimeZone::system())
        .map_or(out_of_range, |start| {
            start.timestamp().as_second() as Seconds
        })
}

/// The zone's name, or its offset from UTC at that time where it has none.
pub fn zone_name(at: Seconds) -> String {
    TimeZone::system()
        .iana_name()
        .map_or_else(|| local(at).strftime("%:z").to_string(), String::from)
}
