//! The routes, who may call them, and reading a post's body.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Path, State};
use axum::http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use bytesize::ByteSize;
use ferry_pipeline::rows::{DataSource, Flow, Format};
use ferry_pipeline::{ErrorKind, Pass, files};
use futures_util::StreamExt;
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio::task::block_in_place;

use super::refusal::Refusal;
use super::store::{Draft, Post};
use crate::config::{Job, Options, Posts};
use crate::daemon::Node;

const MAX_ROWS_BYTES: u64 = 64 << 20;
const MAX_KEY_BYTES: usize = 255;
/// For each piece of a body.
const PATIENCE: Duration = Duration::from_secs(60);

type Answer = Result<(StatusCode, Json<Receipt>), Refusal>;

#[derive(Serialize)]
struct Receipt {
    bytes: u64,
    blake3: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    rows: Option<u64>,
    /// Its `Idempotency-Key` had been seen, so it was not taken a second time.
    repeated: bool,
}

/// A request that may go on.
struct Admission {
    job: String,
    definition: Arc<Job>,
    /// The client's name, and its key for this post.
    key: Option<String>,
    max_file: u64,
}

pub(super) fn router(node: Arc<Node>) -> Router {
    let routes = "there is no such route; post to /v1/jobs/JOB/rows or /v1/jobs/JOB/files/NAME";
    Router::new()
        .route("/v1/jobs/{job}/rows", post(take_rows))
        .route("/v1/jobs/{job}/files/{*name}", post(take_file).put(take_file))
        .fallback(move || async move { Refusal::new(StatusCode::NOT_FOUND, routes) })
        .with_state(node)
}

async fn take_file(
    State(node): State<Arc<Node>>,
    Path((job, name)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let admission = block_in_place(|| admit(&node, job, &headers))?;
    if admission.definition.posts != Some(Posts::Files) {
        return Err(Refusal::new(StatusCode::NOT_FOUND, "this job takes rows; post them to /v1/jobs/JOB/rows"));
    }
    files::check_name(&name).map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))?;
    let draft = receive(&node, body, admission.max_file).await?;
    block_in_place(|| keep(&node, &admission, draft, Some(&name), None))
}

async fn take_rows(State(node): State<Arc<Node>>, Path(job): Path<String>, headers: HeaderMap, body: Body) -> Answer {
    let admission = block_in_place(|| admit(&node, job, &headers))?;
    let Some(Posts::Rows(reading)) = &admission.definition.posts else {
        return Err(Refusal::new(StatusCode::NOT_FOUND, "this job takes files; post them to /v1/jobs/JOB/files/NAME"));
    };
    let draft = receive(&node, body, MAX_ROWS_BYTES).await?;
    block_in_place(|| {
        let post = DataSource { reading: reading.clone(), ..DataSource::new(&*draft.path, Format::Jsonl) };
        let rows = post.snapshot().and_then(|mut source| source.start(&[], Pass::Next));
        let rows = rows.map_err(|error| unfit(&draft, error))?.rows;
        try_steps(&node, &admission.definition, post).map_err(|error| unfit(&draft, error))?;
        keep(&node, &admission, draft, None, Some(rows))
    })
}

fn admit(node: &Node, job: String, headers: &HeaderMap) -> Result<Admission, Refusal> {
    let setup = Arc::clone(&node.setup.borrow());
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let token = header(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    let token = token.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let token = token.map(|(_, token)| blake3::hash(token.trim().as_bytes()));
    let known = setup.ingest.as_ref().and_then(|it| Some((it, it.clients.iter().find(|it| Some(it.token) == token)?)));
    let Some((ingest, client)) = known else {
        let message = "the token is missing or unknown; send `Authorization: Bearer TOKEN`";
        return Err(Refusal::new(StatusCode::UNAUTHORIZED, message));
    };
    if !client.jobs.contains(&job) {
        let message = format!("{0} may not post to this job; add it to `jobs` under [ingest.clients.{0}]", client.name);
        return Err(Refusal::new(StatusCode::FORBIDDEN, message));
    }
    // The operator has listed it, so the client should keep its data until the job is mended.
    let Some(definition) = node.jobs.lock().definition(&job).ok().filter(|job| job.posts.is_some()) else {
        let message = format!("job {job} is missing, has an error or has no `posted`; see what `ferry check` says");
        return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message));
    };

    let is_form = header(CONTENT_TYPE.as_str()).is_some_and(|it| it.to_lowercase().starts_with("multipart/form-data"));
    if is_form || header(CONTENT_ENCODING.as_str()).is_some_and(|coding| coding != "identity") {
        let message = "the body is wrapped in a form or compressed; send it as it is, as `curl --data-binary` does";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    let key = header("idempotency-key");
    if key.is_some_and(|key| !(1..=MAX_KEY_BYTES).contains(&key.len())) {
        let message = format!("the Idempotency-Key is unfit; use 1 to {MAX_KEY_BYTES} ASCII characters");
        return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
    }
    let key = key.map(|key| format!("{}:{key}", client.name));
    node.posts.check_room(&job, key.as_deref(), ingest.backlog)?;
    Ok(Admission { job, definition, key, max_file: ingest.max_file })
}

async fn receive(node: &Node, body: Body, most: u64) -> Result<Draft, Refusal> {
    let too_large = || {
        let message = format!("the post is over the limit of {}; send it in smaller pieces", ByteSize(most));
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    if body.size_hint().lower() > most {
        return Err(too_large());
    }
    let (file, mut draft) = block_in_place(|| node.posts.draft())?;
    let (mut file, mut pieces) = (tokio::fs::File::from_std(file), body.into_data_stream());
    loop {
        let piece = match tokio::time::timeout(PATIENCE, pieces.next()).await {
            Ok(Some(Ok(piece))) => piece,
            Ok(None) => break,
            _ => return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body broke off; post it again")),
        };
        if draft.hasher.update(&piece).count() > most {
            return Err(too_large());
        }
        file.write_all(&piece).await?;
    }
    // A sync alone would keep quiet about the last write.
    file.flush().await?;
    file.sync_all().await?;
    Ok(draft)
}

/// A row that a step refuses would hold up every post behind it. Any other fault of a step can be mended later.
fn try_steps(node: &Node, job: &Job, post: DataSource) -> ferry_pipeline::Result<()> {
    let job = job.for_run_now(&Options::default());
    let Some(flow) = job.flow().filter(|flow| !flow.steps.is_empty()) else { return Ok(()) };
    let Ok(scratch) = node.harbour.folder.scratch() else { return Ok(()) };
    let tried = Flow { input: post.into(), ..flow.clone() }.rehearse(scratch.path());
    tried.or_else(|error| if error.kind == ErrorKind::BadData { Err(error) } else { Ok(()) })
}

fn unfit(draft: &Draft, error: ferry_pipeline::Error) -> Refusal {
    if !matches!(error.kind, ErrorKind::BadData | ErrorKind::Config) {
        return std::io::Error::other(error).into();
    }
    let stem = draft.path.file_stem().unwrap_or_default().to_string_lossy();
    let message = error.to_string().replace(&format!("{:?}", &*draft.path), "the post");
    Refusal::new(StatusCode::BAD_REQUEST, message.replace(&format!("table {stem}"), "the post"))
}

fn keep(node: &Node, admission: &Admission, draft: Draft, name: Option<&str>, rows: Option<u64>) -> Answer {
    let (bytes, blake3) = (draft.hasher.count(), draft.hasher.finalize().to_string());
    let post = Post { job: &admission.job, name, key: admission.key.as_deref() };
    let repeated = rows != Some(0) && !node.posts.keep(&post, draft)?;
    Ok((StatusCode::ACCEPTED, Json(Receipt { bytes, blake3, rows, repeated })))
}
