//! One request, from the client to the provider and back.

mod alarms;
mod body;
mod buffers;
mod caller;
mod commit;
mod exchange;
mod hand_back;
mod prepare;
mod reader;
mod recognise;
mod record;
mod recover;
mod relay;
mod remember;

use std::sync::Arc;

use axum::body::Body;
use http::{Method, Request, Response, header};
use hyper::body::Incoming;
use longhaul_providers::Operation;

pub use body::BodyBudget;
pub use exchange::{Arrival, Circumstances, Exchange};
pub use prepare::Prepared;
pub use reader::ReplyReader;
pub use recognise::Position;
pub use record::{Answer, ledger_row, log_call};

use crate::traffic::app::App;
use crate::upstream::client::end_to_end;
use crate::upstream::failure::Failure;
use crate::upstream::route::{self, Route};

pub async fn handle(app: Arc<App>, tenant: &str, request: Request<Incoming>) -> Response<Body> {
    let shape = route::error_shape(request.uri().path(), request.headers());
    forward(app, tenant, request).await.unwrap_or_else(|failure| {
        tracing::warn!("{failure}");
        failure.respond(shape)
    })
}

/// A client that leaves drops this future or the reply's body, and with it the upstream call.
async fn forward(app: Arc<App>, tenant: &str, request: Request<Incoming>) -> Result<Response<Body>, Failure> {
    let (request, body) = request.into_parts();
    if request.headers.get(header::UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        return Err(Failure::WebSocket);
    }
    let route = Route::find(&app.config, &app.runs, &request.uri, &request.headers)?;
    let headers = end_to_end(request.headers);
    let Some(endpoint) = route.endpoint.clone().filter(|_| request.method == Method::POST) else {
        let sent = app.client.send(&route.upstream, request.method, route.url, headers, reqwest::Body::wrap(body));
        return Ok(relay::untouched(sent.await?));
    };

    app.recorder.give_way().await;
    let upload = app.bodies.read(&headers, body).await?;
    let arrival = Arrival::new(app.memory(tenant), app, route, endpoint, headers, upload);
    let exchange = match arrival.read_spans() {
        Ok(exchange) => Arc::new(exchange),
        Err(arrival) => {
            arrival.work(|| crate::traffic::budget::check(&arrival, None))?;
            return relay::unread(arrival).await;
        }
    };
    if exchange.arrival.endpoint.operation == Operation::CountTokens {
        return relay::counted(&exchange).await;
    }
    // Recognise, plan, commit, splice.
    let Some(prepared) = exchange.prepare_or_wait(Default::default()).await? else {
        return relay::unread(exchange.arrival.clone()).await;
    };
    let (reply, recording) = recover::send(&exchange, prepared).await?;
    Ok(relay::tapped(reply, recording)) // records the call when the reply ends
}
