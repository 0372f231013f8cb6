//! A range of keys in pages, with what is live and what is archived merged.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::places::{Places, Sighting};
use super::root::Root;
use super::{Finder, Page, key, mistake};
use crate::Result;
use crate::rows::family::{Row, compare_keys};
use crate::rows::keeper::KeyRange;
use crate::rows::schema::Table;
use crate::rows::value::Value;

/// Which page to show.
#[derive(Default)]
pub struct Browse {
    /// The default is every root table, one after another.
    pub table: Option<String>,
    /// The first key and the last. One without values is no bound.
    pub from: Vec<String>,
    pub to: Vec<String>,
    /// The bookmark of the last record of the page before.
    pub after: Option<String>,
    pub limit: usize,
}

impl Browse {
    const MAX_LIMIT: usize = 100;
}

/// A key, and the target table that has it.
#[derive(Serialize, Deserialize)]
pub(super) struct Bookmark(String, Row);

impl Bookmark {
    pub(super) fn after(root: &Root, key: &Row) -> Self {
        Self(root.target.to_string(), key.clone())
    }

    /// The place of its root among `roots`, and its key.
    fn open(text: &str, roots: &[&Root]) -> Result<(usize, Row)> {
        let open = || {
            let Self(target, key) = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
            let place = roots.iter().position(|root| root.target.to_string() == target)?;
            let is_key = key.values().len() == roots[place].table.key.len() && key.values().all(|it| it != Value::Null);
            is_key.then_some((place, key))
        };
        open().ok_or_else(|| mistake("`after` is not the `next` of a page", "start from the first"))
    }
}

impl fmt::Display for Bookmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).map_err(|_| fmt::Error)?))
    }
}

impl Finder<'_> {
    /// In the order of the keys, table by table. A page that has more after it is never empty.
    pub fn browse(mut self, Browse { table, from, to, after, limit }: &Browse) -> Result<Page> {
        if !(1..=Browse::MAX_LIMIT).contains(limit) {
            return Err(mistake("`limit` is out of range", format!("choose 1 to {}", Browse::MAX_LIMIT)));
        }
        let roots = Root::choose(&self.roots, table.as_deref())?;
        let mut ranges = roots.iter().map(|root| range(&root.table, from, to)).collect::<Result<Vec<_>>>()?;
        let mut first = 0;
        if let Some(after) = after {
            let (place, key) = Bookmark::open(after, &roots)?;
            (first, ranges[place].from, ranges[place].is_after) = (place, Some(key), true);
        }

        let (mut found, mut has_more) = (Vec::new(), false);
        for (root, range) in roots.into_iter().zip(ranges).skip(first) {
            let sightings;
            (sightings, has_more) = self.places.merge(root, &range, limit - found.len());
            for sighting in sightings {
                found.push(self.places.show(&sighting)?);
            }
            if has_more {
                break;
            }
        }
        Ok(Page { found, has_more, gaps: self.places.gaps })
    }
}

fn range(table: &Table, from: &[String], to: &[String]) -> Result<KeyRange> {
    let bound = |texts: &[String]| (!texts.is_empty()).then(|| key::parse(table, texts)).transpose();
    let (from, to) = (bound(from)?, bound(to)?);
    if from.as_ref().zip(to.as_ref()).is_some_and(|(from, to)| compare_keys(table, from, to).is_gt()) {
        return Err(mistake("the first key comes after the last", "swap them"));
    }
    Ok(KeyRange { from, is_after: false, to })
}

impl Places<'_> {
    /// The first records of the range, each from the first place that has it, and whether there may be more.
    fn merge<'r>(&mut self, root: &'r Root, range: &KeyRange, limit: usize) -> (Vec<Sighting<'r>>, bool) {
        let order = |a: &Row, b: &Row| compare_keys(&root.table, a, b);
        let (mut sightings, mut horizons) = (Vec::new(), Vec::new());
        for origin in self.origins(root) {
            // One more tells whether this page is the last.
            let (some, has_more) = self.search(root, origin, range, limit + 1);
            horizons.extend(some.last().filter(|_| has_more).map(|last| last.key.clone()));
            sightings.extend(some);
        }
        // Past the end of an answer that was cut short, the other places would run ahead of it.
        sightings.retain(|sighting| horizons.iter().all(|horizon| order(&sighting.key, horizon).is_le()));
        sightings.sort_by(|a, b| order(&a.key, &b.key));
        sightings.dedup_by(|later, first| order(&later.key, &first.key).is_eq());
        let has_more = sightings.len() > limit || !horizons.is_empty();
        sightings.truncate(limit);
        (sightings, has_more)
    }
}
