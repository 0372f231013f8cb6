//! The destination's half: reading back what a job wrote.

use super::canon::{Form, Hasher};
use super::question::{Entry, Outlook, Question, Ranges, Subject, Summary, decode, encode};
use super::sums::{Sums, range_of};
use crate::rows::batch::Rows;
use crate::rows::keeper::Keeper;
use crate::rows::pattern::exact_pattern;
use crate::rows::value::Value;
use crate::rows::{InboxConfig, SourceConfig};
use crate::{Batch, Error, ErrorKind, Finding, Pass, Result, Writer};

/// The most memory that the entries of one answer may take.
const MAX_LISTED_BYTES: usize = 48 << 20;

/// Answers a question from `asker`, whose `stream` and `epoch` do not matter, for an inbox that cannot be compared.
pub(in crate::rows) fn answer(keeper: &dyn Keeper, asker: &Writer, question: &[u8]) -> Result<Vec<u8>> {
    answer_as_keeper(keeper, asker, decode(question)?)
}

fn answer_as_keeper(keeper: &dyn Keeper, asker: &Writer, question: Question) -> Result<Vec<u8>> {
    match question {
        Question::Appraise(subjects) => Ok(encode(&appraise(keeper, asker, subjects)?)),
        _ if !keeper.reads_back() => {
            let cause = "the inbox does not let senders read back what they wrote";
            Err(Error::new(ErrorKind::NotAllowed, cause, "set `read_back = true` on that inbox"))
        }
        Question::Find(quest) => Ok(encode(&quest.answer(keeper, asker)?)),
        Question::Sum(_) | Question::List(_) => {
            let cause = "it is not a database, so its tables cannot be read back";
            Err(Error::new(ErrorKind::NotAllowed, cause, "check single units with `ferry lookup`"))
        }
    }
}

fn appraise(keeper: &dyn Keeper, asker: &Writer, subjects: Vec<Subject>) -> Result<Outlook> {
    let appraisal = keeper.appraise(asker, &subjects.into_iter().map(Subject::open).collect::<Result<Vec<_>>>()?)?;
    let mut outlook = Outlook { ddl: appraisal.ddl, ..Outlook::default() };
    for finding in appraisal.findings {
        match finding {
            Finding::Fine(_) => {}
            Finding::Warning(warning) => outlook.warnings.push(warning),
            Finding::Fault(fault) => outlook.faults.push(fault.to_string()),
        }
    }
    Ok(outlook)
}

impl InboxConfig {
    /// Answers a question from `asker`, whose `stream` and `epoch` do not matter. It writes nothing.
    #[doc(hidden)]
    pub fn answer(&self, asker: &Writer, question: &[u8]) -> Result<Vec<u8>> {
        match decode(question)? {
            Question::Sum(subjects) if self.read_back => {
                Ok(encode(&subjects.into_iter().map(|subject| self.sum(asker, subject)).collect::<Result<Vec<_>>>()?))
            }
            Question::List(wanted) if self.read_back => {
                let mut room = MAX_LISTED_BYTES;
                let lists = wanted.into_iter().map(|(subject, ranges)| self.list(asker, subject, &ranges, &mut room));
                Ok(encode(&lists.collect::<Result<Vec<_>>>()?))
            }
            other => answer_as_keeper(self, asker, other),
        }
    }

    fn sum(&self, asker: &Writer, subject: Subject) -> Result<Summary> {
        let mut sums = Sums::finest();
        Ok(match self.read_back(asker, subject, &mut |hasher, rows, row| sums.add(hasher.hash(rows, row)))? {
            Ok(forms) => Summary::Sums(forms.into_iter().map(|form| form as u8).collect(), sums.coarsened()),
            Err(obstacle) => obstacle,
        })
    }

    fn list(&self, asker: &Writer, subject: Subject, ranges: &Ranges, room: &mut usize) -> Result<Option<Vec<Entry>>> {
        let mut entries = Some(Vec::new());
        let read = self.read_back(asker, subject, &mut |hasher, rows, row| {
            let hash = hasher.hash(rows, row);
            if entries.is_some() && ranges.wanted.binary_search(&range_of(hash.key, ranges.of)).is_ok() {
                let key: Vec<_> = hasher.key(rows, row).map(Value::to_tagged).collect();
                *room = room.saturating_sub(size_of::<Entry>() + key.iter().map(|part| 48 + part.len()).sum::<usize>());
                entries = entries.take().filter(|_| *room > 0);
                entries
                    .iter_mut()
                    .for_each(|entries| entries.push(Entry { row: hash.row.to_be_bytes(), key: key.clone() }));
            }
        })?;
        Ok(entries.filter(|_| read.is_ok()))
    }

    /// Shows `each` the asker's rows of the subject's target. Returns its columns' forms, or why it cannot be compared.
    fn read_back(
        &self,
        asker: &Writer,
        subject: Subject,
        each: &mut dyn FnMut(&mut Hasher, &Rows, usize),
    ) -> Result<std::result::Result<Vec<Form>, Summary>> {
        let (table, terms) = subject.open()?;
        let Some(name) = self.locate(asker, &table, &terms)? else { return Ok(Err(Summary::Absent)) };
        let mut config = SourceConfig::new(self.database.clone());
        config.tables = vec![exact_pattern(&name)];
        let mut source = config.snapshot()?;
        source.start(&[], Pass::Next)?;

        let mut forms = Vec::new();
        while let Some((Batch::Rows(batch), _)) = source.read()? {
            let names = table.columns.iter().map(|column| &column.name).chain(&terms.origin_column);
            let mut indexes = match names.map(|name| batch.table.find_column(name).ok_or(name)).collect() {
                Ok::<Vec<_>, _>(indexes) => indexes,
                Err(name) => return Ok(Err(Summary::LacksColumn(name.clone()))),
            };
            let origin = indexes.pop_if(|_| terms.origin_column.is_some());
            let types = table
                .columns
                .iter()
                .zip(&indexes)
                .map(|(ours, &at)| (ours.data_type, batch.table.columns[at].data_type));
            forms = types.map(|(source, target)| Form::between(source, target)).collect();

            let Some(rows) = &batch.rows else { continue };
            let mut hasher = Hasher::new(&indexes, &forms, &table.key);
            let is_askers = |row: &usize| {
                origin.is_none_or(
                    |at| matches!(rows.columns[at].get(*row), Value::Text(name) if name.trim_end() == asker.origin),
                )
            };
            (0..rows.count).filter(is_askers).for_each(|row| each(&mut hasher, rows, row));
        }
        Ok(Ok(forms))
    }
}
