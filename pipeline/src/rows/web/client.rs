//! Sends requests with the connection's secrets, never beyond its base, and tries again while the service is busy.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use url::{Url, form_urlencoded};

use super::grant::Carrier;
use super::service::{WebService, header};
use super::verdict::Refusal;
use crate::rows::http::{Dialer, Reply};
use crate::{Error, ErrorKind, Interrupter, Result};

const MAX_REPLY_BYTES: u64 = 64 << 20;
const MAX_REDIRECTS: usize = 5;
const MAX_TRIES: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// A longer `Retry-After` counts as this.
const LONGEST_QUIET: Duration = Duration::from_secs(3600);
/// How soon a pause notices an interruption.
const TICK: Duration = Duration::from_millis(50);

/// Without the connection's secrets.
#[derive(Clone)]
pub(super) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
}

pub(super) struct Client {
    service: WebService,
    dialer: Dialer,
    /// Once it is set, nothing more is sent.
    interrupted: Arc<AtomicBool>,
}

/// A reply that was judged a success.
pub(super) struct Answer<T> {
    /// Where it came from, after any redirects.
    pub url: Url,
    pub reply: Reply,
    pub content: T,
}

impl Client {
    pub(super) fn new(service: &WebService) -> Self {
        Self { service: service.clone(), dialer: Dialer::new(service.base.tls.clone()), interrupted: Arc::default() }
    }

    pub(super) fn interrupter(&self) -> Interrupter {
        let interrupted = self.interrupted.clone();
        Box::new(move || interrupted.store(true, Relaxed))
    }

    /// The status of the base's own URL.
    pub(super) fn knock(&self) -> Result<u16> {
        let url = self.service.base.url().clone();
        let request = Request { method: Method::HEAD, url, headers: HeaderMap::new(), body: None };
        Ok(self.exchange(&format!("reach {}", self.service), &request)?.status)
    }

    /// `doing` follows "cannot" in an error.
    pub(super) fn send<T>(
        &self,
        doing: &str,
        request: &Request,
        judge: impl Fn(&Reply) -> std::result::Result<T, Refusal>,
    ) -> std::result::Result<Answer<T>, Refusal> {
        let (deadline, mut tries, mut has_renewed) = (Instant::now() + self.service.max_wait, 0, false);
        self.keep_quiet(doing, deadline)?;
        loop {
            let refusal = match self.follow(doing, request.clone()) {
                Ok((_, reply)) if !has_renewed && self.refuses_token(&reply) => {
                    (*self.service.memory.token.lock(), has_renewed) = (None, true);
                    continue;
                }
                Ok((url, reply)) => {
                    match self.check_token(&reply).map_err(Refusal::from).and_then(|()| judge(&reply)) {
                        Ok(content) => return Ok(Answer { url, reply, content }),
                        Err(refusal) => {
                            // Some services say that a quota is used up with 403.
                            let is_busy = self.heed(&reply) && !refusal.is_callers_fault;
                            let kind = if is_busy { ErrorKind::Unavailable } else { refusal.error.kind };
                            let cause = format!("cannot {doing}: {}", refusal.error.cause);
                            Refusal { error: Error { kind, cause, ..refusal.error }, reply: reply.body, ..refusal }
                        }
                    }
                }
                Err(error) => error.into(),
            };
            let again = Instant::now() + FIRST_PAUSE * (1 << tries);
            tries += 1;
            if refusal.error.kind != ErrorKind::Unavailable || tries == MAX_TRIES || again > deadline {
                return Err(refusal);
            }
            self.sleep_until(again)?;
            self.keep_quiet(doing, deadline)?;
        }
    }

    /// `link` as a URL, if it is below the base. `what` names it in the error.
    pub(super) fn resolve(&self, doing: &str, what: &str, from: &Url, link: &str) -> Result<Url> {
        let base = &self.service.base;
        let place = match from.join(link) {
            Ok(url) if base.contains(&url) => return Ok(url),
            Ok(url) if url.origin() != base.url().origin() => format!("to {}", url.origin().ascii_serialization()),
            _ => "outside the connection's URL".into(),
        };
        let remedy = "Ferry sends nothing there; if that is the service's own address, put it in the connection's URL";
        Err(Error::new(ErrorKind::NotAllowed, format!("cannot {doing}: {what} leads {place}"), remedy))
    }

    fn refuses_token(&self, reply: &Reply) -> bool {
        self.service.grant.as_ref().is_some_and(|grant| reply.status == 401 || grant.expiry_in(reply).is_some())
    }

    /// Under HTTP 200, nothing else might tell that even a new token was refused.
    fn check_token(&self, reply: &Reply) -> Result<()> {
        let Some(grant) = &self.service.grant else { return Ok(()) };
        let refused = |code| {
            Error::new(ErrorKind::NotAllowed, format!("it refuses a new token with the code {code}"), grant.remedy())
        };
        grant.expiry_in(reply).map(refused).map_or(Ok(()), Err)
    }

    /// Notes a `Retry-After` for all who share the connection, and says whether there was one.
    fn heed(&self, reply: &Reply) -> bool {
        let until = reply.retry_after().map(|wish| Instant::now() + wish.min(LONGEST_QUIET));
        let mut quiet_until = self.service.memory.quiet_until.lock();
        *quiet_until = quiet_until.max(until);
        until.is_some()
    }

    fn keep_quiet(&self, doing: &str, deadline: Instant) -> Result<()> {
        let now = Instant::now();
        let until = self.service.memory.quiet_until.lock().unwrap_or(now);
        if until > deadline.max(now) {
            let seconds = (until - now).as_secs() + 1;
            let cause = format!("cannot {doing}: it is busy, and its Retry-After asks for {seconds} s more");
            return Err(Error::new(
                ErrorKind::Unavailable,
                cause,
                "try again then, or raise the connection's `max_wait`",
            ));
        }
        self.sleep_until(until)
    }

    fn sleep_until(&self, end: Instant) -> Result<()> {
        while !self.interrupted.load(Relaxed) {
            let Some(left) = end.checked_duration_since(Instant::now()) else { return Ok(()) };
            std::thread::sleep(left.min(TICK));
        }
        Err(Error::new(ErrorKind::Other, "the request was given up", "run the job again"))
    }

    /// A redirect that would turn a write into a GET, and so drop its rows, is not followed.
    fn follow(&self, doing: &str, mut request: Request) -> Result<(Url, Reply)> {
        for _ in 0..=MAX_REDIRECTS {
            let reply = self.exchange(doing, &request)?;
            let is_followed = matches!((reply.status, &request.method), (307 | 308, _) | (301..=303, &Method::GET));
            match reply.location.as_ref().filter(|_| is_followed) {
                Some(link) => request.url = self.resolve(doing, "a redirect", &request.url, link)?,
                None => return Ok((request.url, reply)),
            }
        }
        let cause = format!("cannot {doing}: it redirects more than {MAX_REDIRECTS} times");
        Err(Error::new(ErrorKind::Config, cause, "check the connection's URL and the `path`"))
    }

    /// The one place where secrets join a request.
    fn exchange(&self, doing: &str, request: &Request) -> Result<Reply> {
        let WebService { base, headers, grant, timeout, .. } = &self.service;
        let mut url = self.resolve(doing, "the request", base.url(), request.url.as_str())?;
        let (mut all, mut options) = (request.headers.clone(), base.query.clone());
        all.extend(headers.clone());
        match grant.as_ref().map(|grant| &grant.carrier).zip(self.token()?) {
            Some((Carrier::Header { name, prefix }, token)) => {
                all.extend([header(name.as_str(), &format!("{prefix}{token}"))?])
            }
            Some((Carrier::Query(name), token)) => options.push((name.clone(), token)),
            None => {}
        }
        if !options.is_empty() {
            // A link may repeat them. Its other options stay as they were spelled, in case they are signed.
            let is_ours = |option: &str| {
                form_urlencoded::parse(option.as_bytes()).any(|(name, _)| self.service.sets_option(&name))
            };
            let others: Vec<_> = url.query().unwrap_or("").split('&').filter(|option| !is_ours(option)).collect();
            url.set_query(Some(&others.join("&")));
            url.query_pairs_mut().extend_pairs(options);
        }
        if request.body.is_none() {
            all.remove(CONTENT_TYPE);
        }
        let reply = self.dialer.exchange(doing, MAX_REPLY_BYTES, |client| {
            let builder = client.request(request.method.clone(), url).headers(all).timeout(*timeout);
            request.body.iter().fold(builder, |builder, body| builder.body(body.clone()))
        });
        reply.map_err(|mishap| mishap.error)
    }

    fn token(&self) -> Result<Option<String>> {
        let Some(grant) = &self.service.grant else { return Ok(None) };
        // Held meanwhile, as some issuers withdraw a token when they give out the next.
        let mut token = self.service.memory.token.lock();
        if token.as_ref().is_none_or(|token| token.renew_at <= Instant::now()) {
            let reply = grant.ask(self.service.timeout)?;
            self.heed(&reply);
            *token = Some(grant.token_in(&reply)?);
        }
        Ok(token.as_ref().map(|token| token.text.clone()))
    }
}
