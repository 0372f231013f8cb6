//! The commands that need no running node: `init`, `key rotate` and `check`.

use anyhow::{Result, bail};
use bytesize::ByteSize;
use ferry_node::config::Options;
use ferry_node::control::Reply;
use ferry_node::report::{Status, count};
use ferry_node::{Error, Finding, Folder, keys};
use ferry_pipeline::ErrorKind;
use ferry_pipeline::rows::Outlook;

use crate::preview::appraise;
use crate::terminal::{complain, say, section};

pub(crate) fn init(folder: &Folder, name: &str) -> Result<()> {
    let key = keys::init(folder, name)?;
    let is_bare = name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
    say!("[nodes.{}]\nkey = \"{key}\"", if is_bare { name.to_owned() } else { format!("\"{name}\"") })?;
    // Standard output holds only the lines, so that `>> routes.toml` works.
    let advice = "Put the lines above in routes.toml, with an `address` if other nodes dial this one";
    complain("created", format_args!("node {name} in {}. {advice}.", folder.path().display()));
    Ok(())
}

pub(crate) fn rotate(folder: &Folder) -> Result<()> {
    let (old, new) = keys::rotate(folder)?;
    say!("key = \"{new}\"\nold_keys = [\"{old}\"]")?;
    let advice = "put the lines above in this node's part of routes.toml. Install that on the other nodes first and \
                  here last. Remove `old_keys` once no queue holds older data";
    complain("next", format_args!("{advice}."));
    Ok(())
}

pub(crate) fn check(folder: &Folder, offline: bool) -> Result<()> {
    let mut report = ferry_node::check::check(folder, offline);
    crate::monitor::check(folder, offline, &mut report);
    report.findings.extend(report.status.iter().flat_map(one_way_findings));
    section("Checks", report.findings.iter().map(row))?;
    section("Firewall openings", report.openings.iter().map(|opening| vec![opening.clone()]))?;
    // Last, since other nodes may be slow to answer.
    let of_targets: Vec<_> = report.sound_jobs.iter().flat_map(|job| target_findings(folder, job)).collect();
    section("Targets", of_targets.iter().map(row))?;

    if let Some((last, others)) = report.errors.split_last() {
        others.iter().for_each(|error| complain("error", error));
        return Err(Error::from(last.clone()).into());
    }
    let findings = || report.findings.iter().chain(&of_targets).map(|(_, finding)| finding);
    let faults = findings().filter(|it| matches!(it, Finding::Fault(_))).count() as u64;
    let warnings = match findings().filter(|it| matches!(it, Finding::Warning(_))).count() as u64 {
        0 => String::new(),
        warnings => format!(", with {}", count(warnings, "warning")),
    };
    match faults {
        0 => Ok(say!("\nThe configuration is valid{warnings}.")?),
        _ => bail!("{} failed{warnings}; see above", count(faults, "check")),
    }
}

fn row((subject, finding): &(String, Finding)) -> Vec<String> {
    let (verdict, text) = match finding {
        Finding::Fine(text) => ("ok", text.clone()),
        Finding::Warning(text) => ("warning", text.clone()),
        Finding::Fault(error) => ("FAILED", error.to_string()),
    };
    vec![verdict.to_owned(), subject.clone(), text]
}

fn target_findings(folder: &Folder, job: &str) -> Vec<(String, Finding)> {
    let fault = |cause| Finding::Fault(ferry_pipeline::Error::new(ErrorKind::Config, cause, ""));
    let unasked = |error| vec![Reply::Warning(format!("its targets were not asked: {error}"))];
    let mut all = Vec::new();
    for reply in appraise(folder, job, Options::default()).unwrap_or_else(unasked) {
        let (to, findings) = match reply {
            Reply::Outlook { to, outlook: Outlook { warnings, faults, .. } } => {
                let fine = faults.is_empty().then(|| Finding::Fine("takes the job's tables".into()));
                let (warnings, faults) = (warnings.into_iter().map(Finding::Warning), faults.into_iter().map(fault));
                (Some(to), fine.into_iter().chain(warnings).chain(faults).collect())
            }
            Reply::Admitted(to) => (Some(to), vec![Finding::Fine("allows this node".into())]),
            Reply::Barred { to, cause } => (Some(to), vec![fault(cause)]),
            Reply::Warning(warning) => (None, vec![Finding::Warning(warning)]),
            _ => continue,
        };
        let subject = to.map_or_else(|| format!("job {job}"), |to| format!("job {job} → {to}"));
        all.extend(findings.into_iter().map(|finding| (subject.clone(), finding)));
    }
    all
}

/// What only the running node knows. A gap is no fault of the configuration.
fn one_way_findings(Status { unconfirmed, gaps, .. }: &Status) -> impl Iterator<Item = (String, Finding)> {
    let sent = (!unconfirmed.is_empty()).then(|| {
        let packets = count(unconfirmed.iter().map(|it| it.packets).sum(), "packet");
        let kept = ByteSize(unconfirmed.iter().map(|it| it.kept_bytes).sum());
        let text = format!("{packets} sent, unconfirmed, of which {kept} is kept; `ferry status` lists them");
        ("one-way paths".to_owned(), Finding::Fine(text))
    });
    let gaps = gaps.iter().map(|gap| {
        (format!("inbox {}", gap.inbox), Finding::Warning(format!("{}; {}", gap.problem.cause, gap.problem.remedy)))
    });
    sent.into_iter().chain(gaps)
}
