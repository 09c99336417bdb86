//! One request, from the client to the provider and back.

mod proxied;
mod relay;
mod upstream_reply;

use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use http::{HeaderMap, Method, Response, header};
use http_body::Body as _;
use hyper::body::Incoming;
use longhaul_engine::{Envelope, Request, catch_panic};
use longhaul_providers::{Api, Endpoint, LONG_WINDOW_BETA, Operation, Payment, model_named_in};

use super::app::App;
use super::forwarder::Forwarder;
use super::upload::Upload;
use crate::host::working_on;
use crate::upstream::client::end_to_end;
use crate::upstream::failure::Failure;
use crate::upstream::route::{self, Route};
use proxied::{ProxiedRequest, RequestState};

/// On a path that we do not know, a larger body is taken for a file.
const LARGEST_UNKNOWN_CALL: u64 = 16 << 20;

pub async fn handle(
    app: Arc<App>,
    tenant: &str,
    request: http::Request<Incoming>,
) -> Response<Body> {
    let shape = route::error_shape(request.uri().path(), request.headers());
    forward(app, tenant, request)
        .await
        .unwrap_or_else(|failure| {
            tracing::warn!("{failure}");
            failure.respond(shape)
        })
}

/// A client that leaves drops this future or the reply's body, and with it the upstream call.
async fn forward(
    app: Arc<App>,
    tenant: &str,
    request: http::Request<Incoming>,
) -> Result<Response<Body>, Failure> {
    let (request, body) = request.into_parts();
    if wants_websocket(&request.headers) {
        return Err(Failure::WebSocket);
    }
    let route = Route::find(&app.config, &app.runs, &request)?;
    let headers = end_to_end(request.headers);
    if request.method != Method::POST || !may_be_paid(&route, &headers, &body) {
        let body = reqwest::Body::wrap(body);
        let sent = app.client.send(&route.to, request.method, headers, body);
        return Ok(relay::untouched(sent.await?));
    }

    app.recorder.give_way(|| app.engine.backlog()).await;
    let upload = app.bodies.read(&headers, body).await?;
    let arrived = Instant::now();
    let Some(endpoint) = route.endpoint.clone() else {
        return forward_without_prompt(app, tenant, route, headers, upload).await;
    };
    let forwarder = Arc::new(Forwarder::new(route, headers, upload.readable()));
    if endpoint.operation == Operation::CountTokens {
        return count(&app, tenant, &forwarder, &endpoint, &upload).await;
    }
    let room = app.bodies.room_to_plan(&upload).await;
    let (mut proxied, next) = working_on(upload.size(), || {
        let _room = room;
        let state = match read(&app, tenant, &forwarder, &endpoint, &upload) {
            Ok(request) => RequestState::Read(app.engine.open(request).into()),
            Err(envelope) => {
                let model = model_of_unread(&forwarder.route, &upload);
                RequestState::unread(*envelope, model)
            }
        };
        let mut proxied = ProxiedRequest::new(app.clone(), forwarder, state, upload, arrived);
        let next = proxied.prepare(); // recognise, plan, splice, commit
        (proxied, next)
    });
    let reply = proxied.send(next?).await?;
    Ok(relay::tapped(reply, proxied)) // settles and records the call when the reply ends
}

fn wants_websocket(headers: &HeaderMap) -> bool {
    let upgrade = headers.get(header::UPGRADE);
    upgrade.is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// Anything else is relayed as it comes, and never held in memory.
fn may_be_paid(route: &Route, headers: &HeaderMap, body: &Incoming) -> bool {
    if route.endpoint.is_some() {
        return true;
    }
    match Payment::of(route.to.url.path()) {
        Payment::Paid => true,
        Payment::Free => false,
        Payment::Unknown => {
            let kind = headers.get(header::CONTENT_TYPE);
            let is_json = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
            let size = body.size_hint().exact();
            is_json && size.is_some_and(|size| size <= LARGEST_UNKNOWN_CALL)
        }
    }
}

/// An embedding, an image or the like. It gets no edit, but a budget stops it and the ledger has it.
async fn forward_without_prompt(
    app: Arc<App>,
    tenant: &str,
    route: Route,
    headers: HeaderMap,
    upload: Upload,
) -> Result<Response<Body>, Failure> {
    let model = working_on(upload.size(), || model_of_unread(&route, &upload));
    let path = route.to.url.path();
    if model.is_none() && Payment::of(path) == Payment::Unknown {
        let sent = app
            .client
            .send(&route.to, Method::POST, headers, upload.raw.clone().into());
        return Ok(relay::untouched(sent.await?));
    }
    // The reader of Chat replies knows the usage of OpenAI's other endpoints, and of those that copy them.
    let api = if path.contains("/models/") && path.contains(':') {
        Api::Gemini
    } else {
        Api::Chat
    };
    let forwarder = Arc::new(Forwarder::new(route, headers, b""));
    let state = RequestState::unread(envelope(&app, tenant, &forwarder, api), model);
    let mut proxied = ProxiedRequest::new(app, forwarder, state, upload, Instant::now());
    let next = proxied.prepare()?;
    let reply = proxied.send(next).await?;
    Ok(relay::tapped(reply, proxied))
}

async fn count(
    app: &App,
    tenant: &str,
    forwarder: &Forwarder,
    endpoint: &Endpoint,
    upload: &Upload,
) -> Result<Response<Body>, Failure> {
    let room = app.bodies.room_to_plan(upload).await;
    let counted = working_on(upload.size(), || {
        read(app, tenant, forwarder, endpoint, upload)
            .map(|request| app.engine.view_to_count(&request))
    });
    drop(room);
    let outgoing = counted.unwrap_or_else(|_| upload.untouched());
    let call = upload.dispatch(forwarder, &outgoing);
    let reply = forwarder.send(&app.client, call, || ()).await?;
    Ok(relay::untouched(reply))
}

/// Gives back the envelope alone, with a warning, if the body cannot be read.
fn read(
    app: &App,
    tenant: &str,
    forwarder: &Forwarder,
    endpoint: &Endpoint,
    upload: &Upload,
) -> Result<Request, Box<Envelope>> {
    let route = &forwarder.route;
    let envelope = envelope(app, tenant, forwarder, endpoint.api);
    let read = |body| catch_panic("reading a body", || app.engine.read(tenant, endpoint, body));
    let why = match upload.plain.clone().and_then(read) {
        Some(Ok(mut prompt)) => {
            prompt.has_long_window_header = forwarder.has_beta(LONG_WINDOW_BETA);
            let mut policy = app.config.policy(&route.to.upstream, &prompt.model);
            if let Some(run) = &route.run {
                run.consent.widen(&mut policy);
            }
            return Ok(Request::new(envelope, prompt, policy, app.config.observe));
        }
        Some(Err(unreadable)) => unreadable.to_string(),
        None => "it could not be decoded".to_owned(),
    };
    let text = format!(
        "a request body from {} is relayed without edits, since {why}",
        envelope.caller.user_agent
    );
    app.engine
        .warn(tenant, "unreadable_body", text, envelope.at);
    Err(envelope.into())
}

fn envelope(app: &App, tenant: &str, forwarder: &Forwarder, api: Api) -> Envelope {
    let route = &forwarder.route;
    Envelope {
        tenant: tenant.to_owned(),
        caller: forwarder.caller(),
        api,
        upstream: route.to.upstream.clone(),
        first_party: route.first_party,
        subscription: route.subscription,
        seller: route.seller,
        at: app.clock.now(),
    }
}

fn model_of_unread(route: &Route, upload: &Upload) -> Option<String> {
    model_named_in(upload.readable()).or_else(|| Endpoint::model_in(route.to.url.path()))
}
