//! One run's reading, which is one unit of one load.
//!
//! The job's place moves only with the last batch. Until then a cursor holds the place at which the pass began, and a
//! pass that was interrupted begins there again.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bincode::config;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::config::WebSource;
use super::finder::Finder;
use super::ledger::Ledger;
use super::pages::Pages;
use super::sieve::{Mark, Sieve};
use super::stock::Stock;
use crate::files::OrCannot;
use crate::rows::datafile::Load;
use crate::rows::feed::Usage;
use crate::rows::schema::Table;
use crate::rows::terms::{Terms, Write};
use crate::rows::web::client::Client;
use crate::rows::web::invalid;
use crate::{Batch, Cursor, Interrupter, Pass, Remark, Result, Source, Tally};

const TAG: u8 = 0xeb;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Place {
    is_midway: bool,
    /// The pass under way reads everything afresh.
    reloads: bool,
    /// `None` until an incremental job has sent its first copy.
    mark: Option<Mark>,
}

struct Sending {
    load: Load,
    terms: Arc<Terms>,
    midway: Place,
    end: Place,
}

pub(super) struct WebRows {
    config: WebSource,
    usage: Usage,
    client: Client,
    ledger: Ledger,
    state: PathBuf,
    /// The state of a sample, which reads one page.
    throwaway: Option<TempDir>,
    /// A failure stays, so that a broken pass never looks complete.
    sending: Result<Option<Sending>>,
    notes: Vec<String>,
}

impl Place {
    fn encode(&self) -> Cursor {
        bincode::serde::encode_to_vec((TAG, self), config::standard()).expect("a place is plain data")
    }

    fn decode(cursor: &[u8]) -> Result<Self> {
        match bincode::serde::decode_from_slice(cursor, config::standard().with_limit::<{ 1 << 16 }>()) {
            Ok(((TAG, place), _)) => Ok(place),
            _ if cursor.is_empty() => Ok(Self::default()),
            _ => Err(invalid("the job's saved position is not that of a web service", "run it with --reload")),
        }
    }
}

impl WebRows {
    pub(super) fn open(config: &WebSource, usage: &Usage, state: &Path) -> Result<Self> {
        Ok(Self {
            config: config.clone(),
            usage: usage.clone(),
            client: Client::new(&config.service),
            ledger: Ledger::open(state)?,
            state: state.to_owned(),
            throwaway: None,
            sending: Ok(None),
            notes: Vec::new(),
        })
    }

    pub(super) fn sample(config: &WebSource, usage: &Usage) -> Result<Self> {
        let folder = tempfile::tempdir().or_cannot("create", "a temporary folder")?;
        let plain = Self::open(config, usage, folder.path())?;
        Ok(Self { throwaway: Some(folder), ..plain })
    }

    /// As the last pass with rows found it.
    pub(super) fn table(&self) -> Result<Option<Table>> {
        self.ledger.table(&self.config.identity())
    }

    pub(super) fn take_notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notes)
    }

    fn begin(&mut self, from: &[u8], pass: Pass) -> Result<Tally> {
        let place = if pass == Pass::Reload { Place::decode(from).unwrap_or_default() } else { Place::decode(from)? };
        if pass == Pass::Resume && !from.is_empty() && !place.is_midway {
            return Ok(Tally::default());
        }
        let reloads = pass == Pass::Reload || (pass == Pass::Resume && place.reloads);
        let before = place.mark.as_ref().filter(|_| !reloads && self.config.gauge.is_some());
        let mut stock = Stock::new(&self.config, &self.state)?;
        let known = self.table()?;
        let request = self.config.call.hash();
        let is_edited = before.map_or(Ok(false), |mark| self.ledger.asked_otherwise(mark.pass, request.as_bytes()))?;
        // The new request may give older rows. To append them would double those that were sent before the last pass.
        let rewound = before.filter(|_| is_edited && !self.usage.appends).map(Mark::rewound);
        let found = self.ledger.with_pass(|pass| {
            let mut sieve =
                Sieve::new(&self.config, &self.ledger, pass, rewound.as_ref().or(before), self.usage.appends);
            let (client, params, only_first) = (&self.client, &self.usage.params, self.throwaway.is_some());
            let pages = Pages {
                source: &self.config,
                client,
                params,
                cursor: sieve.cursor(),
                finder: Finder { source: &self.config, ledger: &self.ledger, scratch: &self.state },
                only_first,
            };
            let mut notes = pages.fetch(|line| sieve.pour(line, &mut stock))?;
            let mark = sieve.finish(&mut notes)?;
            // After an interruption, only another unit makes the sink drop the half that it holds.
            let has_news = stock.rows > 0 || before.is_none() || place.is_midway || is_edited;
            let surveyed = stock.survey(known.filter(|_| has_news), reloads)?;
            surveyed
                .iter()
                .try_for_each(|(_, survey)| self.ledger.save_table(&self.config.identity(), &survey.table))?;
            let mark = mark.filter(|_| surveyed.is_some());
            match mark {
                Some(_) => self.ledger.save_request(pass, request.as_bytes())?,
                None => self.ledger.forget(pass)?,
            }
            Ok((surveyed, mark, notes))
        });
        let (surveyed, mark, notes) = found?;
        self.notes.extend(notes);
        if is_edited {
            self.notes.push(format!(
                "the request for {} was edited, {}",
                self.config.table,
                match rewound {
                    Some(_) => "so it is read from the start; --reload also removes the rows that it no longer gives",
                    None => "and goes on from the old cursor; older rows that only the new request gives are left out",
                }
            ));
        }
        let Some((file, mut survey)) = surveyed else {
            let note = format!("the service gives no rows of {}, so its columns are not known yet", self.config.table);
            self.notes.extend(before.is_none().then_some(note));
            return Ok(Tally::default());
        };
        self.notes.append(&mut survey.notes);
        if survey.rows == 0 && before.is_none() && !self.usage.appends {
            let table = &self.config.table;
            self.notes.push(format!("the service gives no rows of {table}, so a target that is replaced is now empty"));
        }
        let write = if before.is_some() { Write::Merge } else { Write::Replace };
        let (terms, rows) =
            (Arc::new(Terms { write, changes_only: before.is_some(), ..Terms::default() }), survey.rows);
        self.sending = Ok(Some(Sending {
            load: Load::start(Arc::new(file), survey, write, self.usage.small_batches)?,
            terms,
            midway: Place { is_midway: true, reloads, ..place },
            end: Place { mark, ..Place::default() },
        }));
        Ok(Tally { tables: 1, rows, ..Tally::default() })
    }

    fn next(&mut self) -> Result<Option<(Batch, Cursor)>> {
        let Some(sending) = self.sending.as_mut().map_err(|error| error.clone())? else { return Ok(None) };
        let mut batch = sending.load.next()?;
        (batch.terms, batch.begins_unit, batch.ends_unit) =
            (sending.terms.clone(), batch.begins_load, batch.ends_load.is_some());
        let cursor = if batch.ends_unit { &sending.end } else { &sending.midway }.encode();
        if batch.ends_unit {
            self.sending = Ok(None);
        }
        Ok(Some((Batch::Rows(batch), cursor)))
    }
}

impl Source for WebRows {
    fn start(&mut self, from: &[u8], pass: Pass) -> Result<Tally> {
        self.sending = Ok(None);
        self.begin(from, pass).inspect_err(|error| self.sending = Err(error.clone()))
    }

    fn read(&mut self) -> Result<Option<(Batch, Cursor)>> {
        self.next().inspect_err(|error| self.sending = Err(error.clone()))
    }

    fn confirm(&mut self, cursor: &[u8]) -> Result<()> {
        Place::decode(cursor)?.mark.map_or(Ok(()), |mark| self.ledger.forget_before(mark.pass))
    }

    fn take_remarks(&mut self) -> Vec<Remark> {
        self.take_notes().into_iter().map(Remark::Note).collect()
    }

    fn interrupter(&self) -> Option<Interrupter> {
        Some(self.client.interrupter())
    }

    fn halt(&mut self) {
        self.sending = Ok(None);
    }
}
