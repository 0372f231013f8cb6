//! Cuts what a node reports down to a size.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::text::clip;

/// Longer than any time or name of a variant, which must stay whole.
const SHORTEST_TEXT: usize = 64;

pub(crate) struct Fitted<T> {
    pub(crate) value: T,
    pub(crate) json: String,
    pub(crate) is_cut: bool,
}

/// Shortens the longest texts and lists in `value` until its JSON takes at most `size` bytes.
pub(crate) fn fit<T: Serialize + DeserializeOwned>(value: T, size: usize) -> serde_json::Result<Fitted<T>> {
    let mut json = serde_json::to_string(&value)?;
    if json.len() <= size {
        return Ok(Fitted { value, json, is_cut: false });
    }
    let (mut tree, mut longest) = (serde_json::to_value(value)?, size / 16);
    while json.len() > size && longest > 0 {
        longest /= 2;
        shorten(&mut tree, longest);
        json = tree.to_string();
    }
    Ok(Fitted { value: serde_json::from_value(tree)?, json, is_cut: true })
}

fn shorten(tree: &mut Value, longest: usize) {
    match tree {
        Value::String(text) => *text = clip(text, longest.max(SHORTEST_TEXT)).into_owned(),
        Value::Array(items) => {
            items.truncate(longest);
            items.iter_mut().for_each(|item| shorten(item, longest));
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| shorten(field, longest)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use ferry_protocol::monitor::{Problem, Run, State, TableProgress};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_run_fits_and_is_still_that_run(tables in 0..400_usize, cause in 0..9000_usize, size in 2048..9000_usize) {
            let run = Run {
                id: u64::MAX,
                state: State::Failed,
                accepted: jiff::Timestamp::MAX,
                tables: vec![TableProgress { table: "订单\0".repeat(20), ..TableProgress::default() }; tables],
                error: Some(Problem { cause: "错".repeat(cause), remedy: "mend it".into() }),
                ..Run::default()
            };
            let Fitted { value, json, is_cut } = fit(run.clone(), size).unwrap();
            prop_assert!(json.len() <= size);
            prop_assert_eq!(is_cut, value != run);
            prop_assert_eq!((value.id, value.state, value.accepted), (run.id, run.state, run.accepted));
            prop_assert_eq!(value.error.unwrap().remedy, "mend it");
        }
    }
}
