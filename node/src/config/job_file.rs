//! `jobs/NAME.toml`.

use std::collections::BTreeMap;

use ferry_pipeline::Share;
use ferry_pipeline::connect::{self, Connection};
use ferry_pipeline::rows::{self, Flow, Input, Naming, OnError, Step, Surroundings, Write};
use ferry_transport::Window;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::actions::{self, ActionEntry};
use super::cluster::{Sharing, recipe};
use super::document::{ConfigError, Document};
use super::ingest::Posts;
use super::job::{Job, Options, Origin};
use super::node::Zone;
use super::timing::Missed;
use super::values::{List, Parsed, Span, Target, Targets, check_name};
use super::{Setup, tables};
use crate::Folder;
use crate::schedule::Cron;

pub(crate) const MAX_TARGETS: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct JobFile {
    pub(super) watch: Option<Spanned<bool>>,
    pub(super) at: Option<Spanned<toml::Value>>,
    pub(super) every: Option<Spanned<Parsed<Span>>>,
    pub(super) schedule: Option<Spanned<Parsed<Cron>>>,
    pub(super) after: Option<Spanned<List<String>>>,
    pub(super) after_failure: Option<Spanned<List<String>>>,
    pub(super) time_zone: Option<Parsed<Zone>>,
    pub(super) missed: Option<Spanned<Missed>>,
    pub(super) window: Option<Parsed<Window>>,
    pub(super) retries: Option<Spanned<u32>>,
    pub(super) retry_delay: Option<Spanned<Parsed<Span>>>,
    pub(super) timeout: Option<Spanned<Parsed<Span>>>,
    pub(super) rate: Option<Spanned<toml::Value>>,

    #[serde(default)]
    cluster: bool,
    shards: Option<u32>,
    on_error: Option<OnError>,
    #[serde(default)]
    params: BTreeMap<String, Spanned<toml::Value>>,
    source: Option<SourceEntry>,
    #[serde(default)]
    steps: Vec<Step>,
    target: Option<TargetEntry>,
    #[serde(default)]
    before_run: Vec<Spanned<ActionEntry>>,
    #[serde(default)]
    after_run: Vec<Spanned<ActionEntry>>,
    #[serde(default)]
    actions: Vec<Spanned<ActionEntry>>,
}

/// The connector reads the other keys.
#[derive(Deserialize)]
struct SourceEntry {
    connection: Option<Spanned<String>>,
    posted: Option<IgnoredAny>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct TargetEntry {
    to: Spanned<List<Parsed<Target>>>,
    schema: Option<String>,
    table: Option<String>,
    #[serde(default)]
    lowercase: bool,
    write: Option<Write>,
    origin_column: Option<String>,
    load_time: Option<String>,
}

/// The keys of one section, and where each stands.
type Keys = BTreeMap<Spanned<String>, IgnoredAny>;

#[derive(Deserialize)]
struct Sections {
    #[serde(default)]
    target: Keys,
}

pub(super) fn parse(name: &str, document: &Document, folder: &Folder, setup: &Setup) -> Result<Job, ConfigError> {
    check_name("a job", name).map_err(|message| document.error(message))?;
    if Job::is_send(name) {
        return Err(document.error("names like this are kept for `ferry send`; rename the file"));
    }
    let file: JobFile = document.parse()?;
    let name_of_connection = file.source.as_ref().and_then(|source| source.connection.as_ref());
    let connection = name_of_connection.map(|name| setup.connections.named(document, name).cloned()).transpose()?;
    let server = connection.clone().unwrap_or_else(Connection::local);
    let takes_posts = file.source.as_ref().is_some_and(|source| source.posted.is_some());
    let posts = takes_posts.then(|| document.read_table(&["source"], folder, Posts::parse)).transpose()?;
    let (source, to) = match (&file.source, &file.target, file.actions.first()) {
        (None, None, Some(_)) => (Origin::Nothing, Targets(Vec::new())),
        (_, _, Some(action)) => {
            let message = "[[actions]] are for a job without a source and target; use [[before_run]] or [[after_run]]";
            return Err(document.error_at(action, message));
        }
        (Some(_), Some(target), None) => {
            let origin = match &posts {
                Some(posts) => posts.origin(folder.posts(name)),
                None => file.origin(name, &server, document, folder, setup)?,
            };
            let source = match origin {
                connect::Origin::Files(files) => Origin::Files(files, None),
                connect::Origin::Rows(input) => {
                    let mut flow = file.flow(input, target, folder, setup);
                    let completed = posts.iter().try_for_each(|it| it.complete(&mut flow.target, name, file.on_error));
                    completed.map_err(|message| document.error_at_key(&["target".into(), "write".into()], message))?;
                    Origin::Rows(flow.into())
                }
            };
            let appends = matches!(&source, Origin::Rows(flow) if flow.target.write == Some(Write::Append));
            (source, targets(document, setup, target, appends)?)
        }
        (None, ..) => return Err(document.error("[source] is missing; add it")),
        (_, None, _) => return Err(document.error("[target] is missing; add it")),
    };

    let actions = |entries| actions::parse(entries, document, &setup.connections, server.database());
    let params = file.params.iter().map(|(name, value)| Ok((name.clone(), param(document, value)?)));
    let timing = file.timing(document, &setup.network.time_zone, matches!(source, Origin::Files(..)))?;
    let mut job = Job {
        watch: file.watch.as_ref().map_or(takes_posts && timing.rule.is_none(), |watch| *watch.get_ref()),
        timing,
        after_line: file.after.as_ref().or(file.after_failure.as_ref()).and_then(|it| document.error_at(it, "").line),
        before_run: actions(if file.actions.is_empty() { &file.before_run } else { &file.actions })?,
        after_run: actions(&file.after_run)?,
        params: params.collect::<Result<_, ConfigError>>()?,
        source,
        connection,
        posts,
        to,
        is_deployed: false,
        sharing: None,
        recipe: recipe(document)?,
        share: Share::WHOLE,
    };
    if file.cluster {
        job.sharing = Some(Sharing::parse(&job, file.shards, setup.cluster.as_ref(), document, folder)?);
        let cluster = setup.cluster.as_ref().and_then(|cluster| cluster.name.clone());
        let cluster = cluster.unwrap_or_else(|| format!("{}-cluster", setup.network.me));
        let most = crate::message::Label::MAX_NAMES;
        if job.to.iter().any(|to| cluster.len() + name.len() + to.inbox.len() > most) {
            let message = format!("the cluster's, job's and inbox's names are over {most} bytes together; shorten one");
            return Err(document.error_at_key(&["cluster".to_owned()], message));
        }
    }
    refuse_idle_keys(document, &job)?;
    // Any day will do to declare :today. Each run sets its own.
    let job = job.for_run(&Options::default(), jiff::civil::date(2000, 1, 2));
    job.flow().map_or(Ok(()), Flow::validate).map_err(|error| document.error(error))?;
    Ok(job)
}

impl JobFile {
    fn origin(
        &self,
        name: &str,
        server: &Connection,
        document: &Document,
        folder: &Folder,
        setup: &Setup,
    ) -> Result<connect::Origin, ConfigError> {
        let Some(database) = server.database() else {
            return document.read_table(&["source"], folder, |keys| server.source(&keys.without(&["connection"])));
        };
        let source = tables::parse(document, folder, setup, database)?;
        let (shards, owner) = match setup.cluster.as_ref().filter(|_| self.cluster) {
            // There, each shard has a connection of its own.
            Some(cluster) => (source.shards, cluster.name.as_deref().unwrap_or("(cluster)")),
            None => (self.shards.unwrap_or(source.shards), &setup.network.me[..]),
        };
        let (owner, changes_hands) = (format!("{owner}/{name}"), self.cluster);
        Ok(connect::Origin::Rows(Input::Tables(rows::SourceConfig { shards, owner, changes_hands, ..source })))
    }

    /// Without its parameters, which each run sets.
    fn flow(&self, input: Input, target: &TargetEntry, folder: &Folder, setup: &Setup) -> Flow {
        let TargetEntry { schema, table, lowercase, write, origin_column, load_time, .. } = target.clone();
        let profile = input.profile();
        let (write, on_error) = (write.or(profile.write), self.on_error.unwrap_or(profile.on_error));
        let target =
            rows::Target { naming: Naming { schema, table, lowercase }, write, on_error, origin_column, load_time };
        let (connections, folder) = (setup.connections.databases(), folder.path().to_owned());
        let surroundings = Surroundings { connections, folder, params: BTreeMap::new() };
        Flow { input, steps: self.steps.clone(), target, surroundings }
    }
}

/// Refuses the keys outside `[source]` that would have no effect on this kind of job.
fn refuse_idle_keys(document: &Document, job: &Job) -> Result<(), ConfigError> {
    let (profile, input) = (job.profile(), job.flow().map(|flow| &flow.input));
    let purpose = |key: &str| match key {
        "before_run" | "after_run" | "rate" if job.source == Origin::Nothing => Some("jobs with a source"),
        "before_run" if job.watch => Some("runs that are asked for or scheduled"),
        "before_run" | "after_run" if job.is_continuous() => Some("runs that are asked for or scheduled"),
        "watch" if profile.path.is_none() => Some("local files"),
        "shards" if !matches!(input, Some(Input::Tables(_))) && job.sharing.is_none() => Some("tables"),
        "params" if job.has_actions() => None,
        "table" if input.is_none() => Some("rows"),
        "on_error" | "params" | "steps" | "schema" | "lowercase" | "write" | "origin_column" | "load_time" => {
            if input.is_none() { Some("rows") } else { profile.is_verbatim.then_some("rows that may be changed") }
        }
        _ => None,
    };
    let does = |key: &str| match (&job.source, input) {
        (Origin::Nothing, _) => "only runs actions",
        _ if key.ends_with("_run") => "starts its own",
        (_, None) => "sends files",
        (_, Some(Input::Tables(_))) => "reads a database",
        _ if profile.is_verbatim => "sends what it reads as it is",
        _ => "has another source",
    };
    let (top, Sections { target }) = (document.parse::<Keys>()?, document.parse()?);
    match top.keys().chain(target.keys()).find_map(|key| Some((key, purpose(key.get_ref())?))) {
        Some((key, purpose)) => {
            let does = does(key.get_ref());
            Err(document.error_at(key, format!("`{key}` is for {purpose}, and the job {does}; remove it")))
        }
        None => Ok(()),
    }
}

fn targets(document: &Document, setup: &Setup, target: &TargetEntry, appends: bool) -> Result<Targets, ConfigError> {
    let to: Vec<_> = target.to.get_ref().0.iter().map(|Parsed(target)| target.clone()).collect();
    let check = || {
        if !(1..=MAX_TARGETS).contains(&to.len()) || (1..to.len()).any(|at| to[..at].contains(&to[at])) {
            return Err(format!("`to` must name 1 to {MAX_TARGETS} different inboxes"));
        }
        if to.len() > 1 && appends {
            return Err(
                "after a fault at one inbox, the others would get appended rows twice; use one job for each".into()
            );
        }
        to.iter().try_for_each(|target| setup.check_destination(&target.node))
    };
    check().map_err(|message| document.error_at(&target.to, message))?;
    Ok(Targets(to))
}

fn param(document: &Document, value: &Spanned<toml::Value>) -> Result<String, ConfigError> {
    match value.get_ref() {
        toml::Value::String(text) => Ok(text.clone()),
        toml::Value::Integer(_) | toml::Value::Boolean(_) | toml::Value::Datetime(_) => Ok(value.get_ref().to_string()),
        // As written, since a float may not hold every digit.
        toml::Value::Float(_) => Ok(document.text().get(value.span()).unwrap_or_default().replace('_', "")),
        _ => Err(document.error_at(value, "a parameter is one value; write text, a number or a date")),
    }
}
