//! Sends a complete unit's requests in their order, and takes up a refused unit where it stopped.

use std::fs::{self, File};
use std::io::Write as _;
use std::path::{Path, PathBuf};

use ferry_platform::disk::FileExt;
use ferry_platform::permissions;

use super::composer::{Composer, Parcel};
use super::config::WebInbox;
use crate::files::{OrCannot, if_present};
use crate::rows::batch::RowBatch;
use crate::rows::http::Reply;
use crate::rows::spooling::{Journal, Outlet, Spool, State};
use crate::rows::web::base::Base;
use crate::rows::web::client::{Client, Request};
use crate::rows::web::service::WebService;
use crate::rows::web::verdict::{Refusal, Verdict};
use crate::{Error, ErrorKind, Interrupter, Result, Writer};

/// Of a refusal's reply, so much is kept.
const KEPT_BYTES: usize = 64 << 10;

// A stream's files beside its spool.
/// How far its unit has come. It is there from before the first request until the commit. It is not synced: to lose it
/// only repeats requests.
const PROGRESS: &str = "progress";
/// Its last refusal: the request's mark and the cause, a line each, and then the reply, which may quote rows.
const REFUSAL: &str = "refusal";

pub(super) struct WebOutlet {
    inbox: WebInbox,
    client: Client,
    writer: Writer,
    folder: PathBuf,
    has_tidied: bool,
    has_sent: bool,
}

impl WebOutlet {
    pub(super) fn new(inbox: &WebInbox, folder: &Path, writer: &Writer) -> Self {
        Self {
            inbox: inbox.clone(),
            client: Client::new(&inbox.service),
            writer: writer.clone(),
            folder: folder.to_owned(),
            has_tidied: false,
            has_sent: false,
        }
    }

    fn path(&self, stream: &str, kind: &str) -> PathBuf {
        self.folder.join(format!("{stream}.{kind}"))
    }

    fn own(&self, kind: &str) -> PathBuf {
        self.path(&self.writer.stream, kind)
    }

    fn forget(&self, stream: &str) -> Result<()> {
        let mut paths = [PROGRESS, REFUSAL].into_iter().map(|kind| self.path(stream, kind));
        paths.try_for_each(|path| if_present(fs::remove_file(&path)).map(drop).or_cannot("remove", path.display()))
    }

    fn send(
        &self,
        Parcel { errand, request, table, key, .. }: &Parcel<'_>,
        held: Option<&(String, String)>,
    ) -> Result<()> {
        let WebInbox { service, success, inside, encoding, accept, delete, .. } = &self.inbox;
        let path = self.own(REFUSAL).display().to_string();
        let hold = |cause| {
            let remedy = format!(
                "read the reply in \"{path}\"; then correct the inbox or its connection, or remove that file to send the same again"
            );
            Error::new(ErrorKind::Config, cause, remedy)
        };
        if let Some((_, cause)) = held.filter(|(refused, _)| *refused == self.mark(key, request)) {
            return Err(hold(cause.clone()));
        }
        let (success, inside, encoding) = (success.as_ref(), inside.as_deref(), encoding.as_deref());
        let verdict = Verdict { success, is_soap: errand.is_soap, inside, encoding };
        // What a repeat would delete is gone already.
        let deletes_one = delete.as_ref().is_some_and(|it| std::ptr::eq(it, *errand)) && errand.locates_row;
        let judge = |reply: &Reply| match reply.status {
            status if accept.contains(&status) && !errand.is_soap => Ok(()),
            404 | 410 if deletes_one => Ok(()),
            _ => verdict.approve(reply),
        };
        let Err(refusal) = self.client.send(&format!("send table {table} to {service}"), request, judge) else {
            return Ok(());
        };
        let refusal = refusal.without(self.inbox.secrets(errand));
        if refusal.reply.is_empty() {
            return Err(refusal.error);
        }
        let mark = if refusal.is_callers_fault { self.mark(key, request) } else { "-".into() };
        self.keep(&refusal, &mark).or_cannot("write", &path)?;
        let Refusal { error, is_callers_fault, .. } = refusal;
        let remedy = format!("{}; its reply is in \"{path}\"", error.remedy);
        Err(if is_callers_fault { hold(error.cause) } else { Error { remedy, ..error } })
    }

    /// Changes with all that an operator might correct. The key does not change with a login or a header, as a new
    /// password must not make a repeat look new.
    fn mark(&self, key: &str, request: &Request) -> String {
        let WebService { base: Base { query, tls, .. }, headers, grant, .. } = &self.inbox.service;
        let headers = request.headers.iter().chain(headers).flat_map(|(name, it)| [name.as_ref(), it.as_bytes()]);
        let options = query.iter().flat_map(|(name, value)| [name, value]);
        let texts = options.chain(grant.iter().flat_map(|grant| &grant.secrets)).map(String::as_bytes);
        let files = tls.authority.iter().chain(tls.identity.iter().flat_map(|(certificate, key)| [certificate, key]));
        let files = files.map(|path| path.as_os_str().as_encoded_bytes());
        let mut hasher = blake3::Hasher::new();
        hasher.update(key.as_bytes()).update(&[tls.mode as u8]);
        for part in headers.chain(texts).chain(files) {
            hasher.update(&(part.len() as u64).to_be_bytes()).update(part);
        }
        hasher.finalize().to_string()
    }

    fn keep(&self, Refusal { error, reply, .. }: &Refusal, mark: &str) -> std::io::Result<()> {
        let mut file = permissions::create_private_file(&self.own(REFUSAL))?;
        writeln!(file, "{mark}\n{}\n", error.cause.replace('\n', " "))?;
        file.write_all(&reply[..reply.len().min(KEPT_BYTES)])
    }

    /// The mark of a request that must not be sent again, and why.
    fn held(&self) -> Result<Option<(String, String)>> {
        let kept =
            if_present(fs::read(self.own(REFUSAL))).or_cannot("read", self.own(REFUSAL).display())?.unwrap_or_default();
        let kept = String::from_utf8_lossy(&kept);
        let mut lines = kept.lines().map(String::from);
        Ok(lines.next().zip(lines.next()))
    }
}

impl Outlet for WebOutlet {
    fn admit(&self, batch: &RowBatch) -> Result<()> {
        let mut rehearsal = Composer::new(&self.inbox, &self.writer.origin, [0; 32].into(), 0, |_| Ok(()));
        rehearsal.add(batch).and_then(|()| rehearsal.flush())
    }

    fn take(&mut self, journal: &Journal, number: u64, spool: Spool) -> Result<()> {
        if !std::mem::replace(&mut self.has_tidied, true) {
            journal.closed_streams()?.iter().try_for_each(|(stream, _)| self.forget(stream))?;
        }
        let (mut loads, mut hasher) = (Vec::new(), blake3::Hasher::new());
        hasher.update(format!("{} {number}", self.writer.stream).as_bytes());
        spool.audit(|_, batch, load| {
            batch.ends_load.iter().for_each(|sent| _ = hasher.update(&sent.hash));
            loads.extend(load);
            Ok(())
        })?;
        let (unit, name, held) = (hasher.finalize(), self.own(PROGRESS).display().to_string(), self.held()?);
        let progress = File::options().read(true).write(true).create(true).truncate(false).open(self.own(PROGRESS));
        let (progress, mut saved) = (progress.or_cannot("open", &name)?, [0; 40]);
        let steps = progress
            .read_exact_at(&mut saved, 0)
            .ok()
            .and_then(|()| saved.strip_prefix(unit.as_bytes())?.try_into().ok());
        let send = |parcel: Parcel<'_>| {
            journal.check_turn()?;
            self.send(&parcel, held.as_ref())?;
            progress
                .write_all_at(&[unit.as_bytes(), &parcel.done.to_be_bytes()[..]].concat(), 0)
                .or_cannot("write", &name)
        };
        let mut composer =
            Composer::new(&self.inbox, &self.writer.origin, unit, steps.map_or(0, u64::from_be_bytes), send);
        loads.into_iter().try_for_each(|load| spool.replay(load, |_, batch| composer.add(&batch)))?;
        composer.flush()?;
        self.has_sent = true;
        Ok(())
    }

    /// Only one unit's progress is kept.
    fn is_full(&self) -> bool {
        self.has_sent
    }

    fn commit(&mut self, journal: &Journal, state: &mut State) -> Result<()> {
        journal.save(state, false)?;
        if std::mem::take(&mut self.has_sent) { self.forget(&self.writer.stream) } else { Ok(()) }
    }

    fn is_midway(&self) -> bool {
        self.own(PROGRESS).try_exists().unwrap_or(true)
    }

    fn interrupter(&self) -> Option<Interrupter> {
        Some(self.client.interrupter())
    }
}
