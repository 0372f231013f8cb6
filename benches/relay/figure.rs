//! One measurement, as a row of the table.

use std::fmt;

pub(crate) struct Figure {
    what: String,
    ferry: String,
    beside: String,
    /// The ratio if there is a peer, or else Ferry's own value.
    judged: f64,
    unit: &'static str,
    targets: Vec<String>,
}

impl Figure {
    pub(crate) fn alone(what: impl Into<String>, value: f64, unit: &'static str) -> Self {
        let ferry = format!("{}{unit}", rounded(value));
        Self { what: what.into(), ferry, beside: String::new(), judged: value, unit, targets: Vec::new() }
    }

    /// Sets Ferry's value beside another's in the same unit. Targets are then for the other's, divided by Ferry's.
    pub(crate) fn beside(self, peer: &str, value: f64) -> Self {
        let ratio = value / self.judged;
        Self {
            beside: format!("{peer}: {}{}, or {ratio:.2}×", rounded(value), self.unit),
            judged: ratio,
            unit: "×",
            ..self
        }
    }

    /// The medians of the rounds, in seconds.
    pub(crate) fn race(what: &str, ours: &[f64], peer: &str, theirs: &[f64]) -> Self {
        println!("  rounds: {ours:.2?} beside {peer}'s {theirs:.2?}");
        Self::alone(what, median(ours), " s").beside(peer, median(theirs))
    }

    pub(crate) fn at_least(self, target: f64) -> Self {
        let is_met = self.judged >= target;
        self.judge('≥', target, is_met)
    }

    pub(crate) fn at_most(self, target: f64) -> Self {
        let is_met = self.judged <= target;
        self.judge('≤', target, is_met)
    }

    fn judge(mut self, relation: char, target: f64, is_met: bool) -> Self {
        self.targets.push(format!("{relation} {target}{} {}", self.unit, if is_met { "met" } else { "**missed**" }));
        self
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} | {} | {} | {}", self.what, self.ferry, self.beside, self.targets.join(", "))
    }
}

pub(crate) fn median(values: &[f64]) -> f64 {
    *values.to_vec().select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

fn rounded(value: f64) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 => 0,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}
