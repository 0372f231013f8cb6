//! Making other people's text fit, and keeping it text.

use std::borrow::Cow;

const ELLIPSIS: &str = "…";

/// At most `bytes` long, cut between characters.
pub(crate) fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    match bytes.checked_sub(ELLIPSIS.len()) {
        _ if text.len() <= bytes => text.into(),
        Some(room) => [&text[..text.floor_char_boundary(room)], ELLIPSIS].concat().into(),
        None => "".into(),
    }
}

/// Without anything that could begin a line or a header of its own, or turn the reading order round.
pub(crate) fn one_line(text: &str) -> String {
    let is_gap = |it: char| {
        it.is_control() || it.is_whitespace() || matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.split(is_gap).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Chat services read tags, links and mentions even in plain text. Their full-width twins only look the same.
pub(crate) fn disarm(text: &str) -> String {
    let followers = text.chars().skip(1).chain([' ']);
    let twin = |pair| match pair {
        ('<', next) if matches!(next, '@' | '/') || char::is_alphabetic(next) => '＜',
        ('@', next) if char::is_alphanumeric(next) => '＠',
        (']', '(') => '］',
        (other, _) => other,
    };
    text.chars().zip(followers).map(twin).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn markup_is_disarmed_and_sql_is_left_alone() {
        assert_eq!(disarm("<@all> @所有人 <at id=1></at> [a](b)"), "＜＠all> ＠所有人 ＜at id=1>＜/at> [a］(b)");
        assert_eq!(disarm("a <> 'u'@'h' < 3"), "a <> 'u'@'h' < 3");
        assert_eq!(one_line(" a\r\nBcc: b\u{202e}c\u{2028}"), "a Bcc: b c");
    }

    proptest! {
        #[test]
        fn clipping_keeps_the_start_and_the_limit(text in "[a-z订单😀]{0,20}", bytes in 0..60usize) {
            let clipped = clip(&text, bytes);
            prop_assert!(clipped.len() <= bytes);
            prop_assert!(text.starts_with(clipped.trim_end_matches(ELLIPSIS)));
            prop_assert_eq!(clipped == text, text.len() <= bytes);
        }
    }
}
