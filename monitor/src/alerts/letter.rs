//! A message, put into words for one channel.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::message::{Body, Change, Message, Notice};
use super::{Alert, Language};
use crate::text::{clip, disarm, one_line};

/// Every message begins with it, so that a robot's keyword can be `Ferry`.
const MARK: &str = "[Ferry]";
/// An alert in a group is told in this many bytes at least, or else by its headline alone.
const LEAST_SHARE: usize = 640;
/// For "… and 200 more".
const TAIL: usize = 32;
const IN_LINKS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Makes other people's words harmless to a service.
type Escape = fn(&str) -> String;

pub(crate) struct Letter {
    pub(super) message: Message,
    pub(super) language: Language,
    pub(super) zone: TimeZone,
    /// The monitor's public address.
    pub(super) page: Option<String>,
}

/// The most pressing thing in a message, for a service that takes only a few short fields.
#[derive(Default)]
pub(super) struct Summary {
    pub(super) title: String,
    pub(super) status: String,
    pub(super) node: String,
    pub(super) job: String,
    pub(super) cause: String,
    pub(super) remedy: String,
    pub(super) time: String,
    pub(super) count: String,
    pub(super) link: Option<String>,
}

impl Letter {
    pub(super) fn subject(&self) -> String {
        let title = match &self.message.body {
            Body::Notices(notices) if notices.len() == 1 => self.language.headline(&notices[0]),
            Body::Notices(notices) => self.language.tally(notices),
            Body::Digest(digest) => self.language.digest_title(digest),
            Body::Test => self.language.test_words().0.to_owned(),
        };
        format!("{MARK} {}", one_line(&title))
    }

    pub(super) fn plain_text(&self, bytes: usize) -> String {
        self.text(bytes, one_line)
    }

    pub(super) fn chat_text(&self, bytes: usize) -> String {
        self.text(bytes, |text| disarm(&one_line(text)))
    }

    pub(super) fn summary(&self) -> Summary {
        let language = self.language;
        let time = |time: Timestamp| time.to_zoned(self.zone.clone()).strftime("%F %T").to_string();
        let count = self.message.notices().len().to_string();
        let common = Summary { time: time(self.message.time), count, link: self.link(), ..Summary::default() };
        match (&self.message.body, self.message.notices()) {
            (_, [notice @ Notice { alert, .. }, others @ ..]) => {
                let (cause, remedy) = self.problem(alert);
                let more = if others.is_empty() { String::new() } else { format!(" +{}", others.len()) };
                let over = if alert.resolved.is_some() { language.pick("Over: ", "已结束：") } else { "" };
                Summary {
                    title: format!("{over}{}{more}", language.title(alert.kind)),
                    status: language.status(notice).into(),
                    node: one_line(&alert.node),
                    job: one_line(alert.job.as_deref().or(alert.subject.as_deref()).unwrap_or_default()),
                    cause: one_line(cause),
                    remedy: one_line(remedy),
                    time: time(alert.happened),
                    ..common
                }
            }
            (Body::Digest(digest), _) => Summary {
                title: language.digest_title(digest),
                status: language.pick("Digest", "摘要").into(),
                cause: one_line(&language.digest_figures(digest)),
                count: digest.open_count.to_string(),
                ..common
            },
            _ => {
                let (title, cause) = language.test_words();
                Summary {
                    title: title.into(),
                    status: language.pick("Test", "测试").into(),
                    cause: cause.into(),
                    ..common
                }
            }
        }
    }

    pub(super) fn problem<'a>(&self, alert: &'a Alert) -> (&'a str, &'a str) {
        self.language.pick((&alert.cause, &alert.remedy), (&alert.zh.cause, &alert.zh.remedy))
    }

    pub(super) fn link_to(&self, alert: &Alert) -> Option<String> {
        let node = utf8_percent_encode(&alert.node, IN_LINKS);
        self.link_at(&match &alert.job {
            Some(job) => format!("jobs/{node}/{}", utf8_percent_encode(job, IN_LINKS)),
            None => format!("nodes/{node}"),
        })
    }

    fn link(&self) -> Option<String> {
        match self.message.notices() {
            [only] => self.link_to(&only.alert),
            _ => self.link_at("alerts"),
        }
    }

    fn link_at(&self, route: &str) -> Option<String> {
        self.page.as_ref().map(|page| format!("{}/#/{route}", page.trim_end_matches('/')))
    }

    fn text(&self, bytes: usize, escape: Escape) -> String {
        let link =
            self.link().map(|link| format!("\n{link}")).filter(|link| link.len() < bytes / 2).unwrap_or_default();
        let room = bytes - link.len();
        let mut text = escape(&self.subject());
        match &self.message.body {
            Body::Notices(notices) if notices.len() == 1 => {
                text += &self.details(&notices[0], room.saturating_sub(text.len()), escape);
            }
            Body::Notices(notices) => self.list(&mut text, notices, notices.len(), room, escape),
            Body::Digest(digest) => {
                text += &format!("\n{}\n{}", self.language.digest_figures(digest), self.time(self.message.time));
                self.list(&mut text, &digest.open, digest.open_count, room, escape);
            }
            Body::Test => text += &format!("\n{}\n{}", self.language.test_words().1, self.time(self.message.time)),
        }
        clip(&text, room).into_owned() + &link
    }

    /// Adds as many in full as fit in `room`, then headlines, then the number of those that are left.
    fn list(&self, text: &mut String, notices: &[Notice], total: usize, room: usize, escape: Escape) {
        let room = room.saturating_sub(TAIL);
        let headlines: Vec<_> = notices.iter().map(|it| format!("\n{}", escape(&self.language.headline(it)))).collect();
        let mut told = 0;
        for (notice, headline) in notices.iter().zip(&headlines) {
            let kept_back = headlines[told + 1..].iter().map(String::len).sum::<usize>().min(room / 3);
            let free = room.saturating_sub(text.len() + kept_back);
            let share = (free / (notices.len() - told)).max(LEAST_SHARE);
            let block =
                format!("\n{headline}{}", self.details(notice, share.saturating_sub(headline.len() + 1), escape));
            if block.len() > free {
                text.push('\n');
                break;
            }
            *text += &block;
            told += 1;
        }
        while let Some(headline) = headlines.get(told).filter(|headline| text.len() + headline.len() <= room) {
            *text += headline;
            told += 1;
        }
        if let left @ 1.. = total.saturating_sub(told) {
            *text += &self.language.pick(format!("\n… and {left} more"), format!("\n……另有 {left} 条"));
        }
    }

    /// The lines below a headline. The cause gives way first, since the remedy is what the reader needs.
    fn details(&self, Notice { change, alert }: &Notice, bytes: usize, escape: Escape) -> String {
        let language = self.language;
        let mut times = self.time(alert.happened);
        if let count @ 2.. = alert.count {
            times += &language.pick(format!(" ({count} times)"), format!("（共 {count} 次）"));
        }
        if let Some(resolved) = alert.resolved {
            times += &format!("\n{}{}", language.pick("Ended: ", "结束："), self.clock(resolved.time));
        } else if alert.is_flapping {
            times += language.pick("\nIt keeps coming back; repeats are only counted.", "\n问题反复出现，之后只计数。");
        }
        let (cause, remedy) = self.problem(alert);
        let (cause, remedy) = match change {
            Change::Resolved => (language.pick("\nWas: ", "\n原因曾是：").to_owned() + &escape(cause), String::new()),
            _ => (
                language.pick("\nCause: ", "\n原因：").to_owned() + &escape(cause),
                language.pick("\nRemedy: ", "\n处理：").to_owned() + &escape(remedy),
            ),
        };
        let room = bytes.saturating_sub(times.len() + 1);
        let remedy = clip(&remedy, room - cause.len().min(room / 4));
        format!("{}{remedy}\n{times}", clip(&cause, room - remedy.len()))
    }

    fn time(&self, time: Timestamp) -> String {
        self.language.pick("Time: ", "时间：").to_owned() + &self.clock(time)
    }

    fn clock(&self, time: Timestamp) -> String {
        time.to_zoned(self.zone.clone()).strftime("%F %T %:z").to_string()
    }
}
