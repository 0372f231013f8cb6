//! The API of alerts, silences and channels.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::records::{self, Filter};
use super::{Alert, ChannelStatus, ChannelTest, NewSilence, Silence, edit, senders};
use crate::api::{Json, List, Operator, Path, Query, Viewer, limit};
use crate::changes::Topic;
use crate::{Error, Monitor, Result};

const LONGEST_SILENCE: SignedDuration = SignedDuration::from_hours(366 * 24);
const MAX_NAME: usize = 100;
const MAX_COMMENT: usize = 1000;

pub(crate) fn router() -> OpenApiRouter<Arc<Monitor>> {
    OpenApiRouter::new()
        .routes(routes!(list_alerts))
        .routes(routes!(acknowledge_alert))
        .routes(routes!(list_silences, create_silence))
        .routes(routes!(end_silence))
        .routes(routes!(list_channels))
        .routes(routes!(test_channel))
}

/// Alerts, newest first.
#[utoipa::path(get, path = "/alerts", tag = "alerts", params(Filter), responses((status = OK, body = List<Alert>)))]
async fn list_alerts(
    State(monitor): State<Arc<Monitor>>,
    _: Viewer,
    Query(filter): Query<Filter>,
) -> Result<Json<List<Alert>>> {
    let limit = limit(filter.limit)?;
    let alerts = monitor.alerts.database.read(move |reader| records::list(reader, &filter, limit + 1)).await?;
    Ok(Json(List::page(alerts, limit, |last| last.id.to_string())))
}

/// Ends the reminders of an open alert. Its recovery is still sent.
#[utoipa::path(
    post, path = "/alerts/{id}/acknowledge", tag = "alerts", security(("token" = ["operator"])),
    responses((status = OK, body = Alert)),
)]
async fn acknowledge_alert(
    State(monitor): State<Arc<Monitor>>,
    Operator(caller): Operator,
    Path(id): Path<u64>,
) -> Result<Json<Alert>> {
    let outcome = edit(&monitor, |desk, now| match desk.rules.book.acknowledge(now, id, caller.name()) {
        Some(alert) => Ok(alert),
        None if (1..=desk.rules.book.last_id()).contains(&id) => {
            Err(Error::conflict(format!("alert {id} has ended"), "leave it: it needs no acknowledgement"))
        }
        None => Err(Error::not_found(format!("there is no alert {id}"), "take an id from the list of alerts")),
    });
    monitor.audited(&caller, "acknowledge", &format!("alert {id}"), outcome.await).await.map(Json)
}

/// The silences in force.
#[utoipa::path(get, path = "/silences", tag = "alerts", responses((status = OK, body = List<Silence>)))]
async fn list_silences(State(monitor): State<Arc<Monitor>>, _: Viewer) -> Result<Json<List<Silence>>> {
    let (now, mut items) = (Timestamp::now(), monitor.alerts.database.read(records::bookmark).await?.silences);
    items.retain(|silence| silence.until > now);
    Ok(Json(List::whole(items)))
}

/// Keeps the alerts that match from being sent, until a time.
#[utoipa::path(
    post, path = "/silences", tag = "alerts", security(("token" = ["operator"])), request_body = NewSilence,
    responses((status = CREATED, body = Silence)),
)]
async fn create_silence(
    State(monitor): State<Arc<Monitor>>,
    Operator(caller): Operator,
    Json(new): Json<NewSilence>,
) -> Result<(StatusCode, Json<Silence>)> {
    check(&monitor, &new)?;
    let kind = new.kind.map_or("any alert", |kind| super::Language::En.title(kind));
    let (node, job) = (new.node.as_deref().unwrap_or("*"), new.job.as_deref().unwrap_or("*"));
    let subject = format!("{node}/{job}, {kind}, until {}", new.until);
    let remind_every = monitor.config().alerting.remind_every;
    let outcome = edit(&monitor, |desk, now| {
        let silence = desk.silence(now, new, caller.name())?;
        desk.rules.book.handle_time(now, remind_every);
        Ok(silence)
    });
    let silence = monitor.audited(&caller, "silence", &subject, outcome.await).await?;
    monitor.announce(Topic::Alerts);
    Ok((StatusCode::CREATED, Json(silence)))
}

fn check(monitor: &Monitor, NewSilence { node, job, until, comment, .. }: &NewSilence) -> Result<()> {
    let length = until.duration_since(Timestamp::now());
    if !length.is_positive() || length > LONGEST_SILENCE {
        return Err(Error::invalid(
            "`until` is not within the coming year",
            "give a time in the future, with its zone",
        ));
    }
    if node.as_ref().is_some_and(|node| monitor.store.node(node).is_none()) {
        return Err(Error::invalid("routes.toml has no such node", "correct `node`, or leave it out for all nodes"));
    }
    if job.as_ref().is_some_and(|job| job.is_empty() || job.len() > MAX_NAME) {
        return Err(Error::invalid("`job` cannot name a job", "correct it, or leave it out for all jobs"));
    }
    if comment.len() > MAX_COMMENT {
        return Err(Error::invalid(format!("`comment` is over {MAX_COMMENT} bytes"), "shorten it"));
    }
    Ok(())
}

/// Ends a silence early. The open alerts that it covered are sent.
#[utoipa::path(
    delete, path = "/silences/{id}", tag = "alerts", security(("token" = ["operator"])),
    responses((status = NO_CONTENT)),
)]
async fn end_silence(
    State(monitor): State<Arc<Monitor>>,
    Operator(caller): Operator,
    Path(id): Path<u64>,
) -> Result<StatusCode> {
    let remind_every = monitor.config().alerting.remind_every;
    let outcome = edit(&monitor, |desk, now| {
        let book = &mut desk.rules.book;
        let at = book.silences.iter().position(|silence| silence.id == id);
        book.silences
            .remove(at.ok_or_else(|| Error::not_found(format!("there is no silence {id}"), "list them again"))?);
        book.handle_time(now, remind_every);
        Ok(())
    });
    monitor.audited(&caller, "end_silence", &format!("silence {id}"), outcome.await).await?;
    monitor.announce(Topic::Alerts);
    Ok(StatusCode::NO_CONTENT)
}

/// The channels of `node.toml`, and how sending goes.
#[utoipa::path(get, path = "/channels", tag = "alerts", responses((status = OK, body = List<ChannelStatus>)))]
async fn list_channels(State(monitor): State<Arc<Monitor>>, _: Viewer) -> Result<Json<List<ChannelStatus>>> {
    let senders = senders(&monitor);
    let statuses = move |reader: &_| senders.iter().enumerate().map(|(at, sender)| sender.status(reader, at)).collect();
    Ok(Json(List::whole(monitor.alerts.database.read(statuses).await?)))
}

/// Sends a test message, and gives the service's verdict.
#[utoipa::path(
    post, path = "/channels/{index}/test", tag = "alerts", security(("token" = ["operator"])),
    responses((status = OK, body = ChannelTest)),
)]
async fn test_channel(
    State(monitor): State<Arc<Monitor>>,
    Operator(caller): Operator,
    Path(index): Path<usize>,
) -> Result<Json<ChannelTest>> {
    let sender = senders(&monitor).into_iter().nth(index);
    let sender = sender.ok_or_else(|| Error::not_found(format!("there is no channel {index}"), "list them again"))?;
    let outcome = sender.test(&monitor).await;
    monitor.audited(&caller, "test", &sender.channel.to_string(), outcome).await.map(Json)
}
