//! JSON-RPC 2.0 messages: requests, notifications and batches.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use jsonrpsee_core::server::{ConnectionId, Extensions, MethodCallback, MethodResponse, Methods};
use jsonrpsee_types::{ErrorCode, Id, Params, TwoPointZero};
use realm_proto::{Code, Error};
use serde::de::{DeserializeOwned, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Call, Failure};

const MAX_BATCH: usize = 1000;
/// Once a batch's replies are past this, its remaining requests are refused.
const MAX_BATCH_REPLY_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(rename = "jsonrpc")]
    _version: TwoPointZero,
    #[serde(borrow)]
    method: Cow<'a, str>,
    params: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "even_if_null")]
    id: Option<&'a RawValue>,
}

/// Only a request with no `id` at all is a notification.
fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

/// The reply to one message, unless it holds only notifications. With `refusal`, no method runs.
pub async fn answer(
    methods: &Methods,
    json: &[u8],
    call: &Arc<Call>,
    refusal: Option<Error>,
) -> Option<String> {
    let message = match serde_json::from_slice::<&RawValue>(json) {
        Ok(message) => message.get(),
        Err(error) => {
            let (cause, fix) = (format!("the message is not JSON ({error})"), "send one JSON text a frame");
            return Some(error_reply(None, Failure::malformed(ErrorCode::ParseError, cause, fix)));
        }
    };
    match serde_json::Deserializer::from_str(message).deserialize_seq(Batch) {
        Err(_) => answer_request(methods, message, call, refusal).await,
        Ok(None) => {
            Some(error_reply(None, over_limit(format!("a batch has over {MAX_BATCH} requests")).into()))
        }
        Ok(Some(requests)) if requests.is_empty() => Some(error_reply(None, invalid("the batch is empty"))),
        Ok(Some(requests)) => answer_batch(methods, &requests, call, refusal).await,
    }
}

/// In order, so that a request can build on the one before.
async fn answer_batch(
    methods: &Methods,
    requests: &[&RawValue],
    call: &Arc<Call>,
    mut refusal: Option<Error>,
) -> Option<String> {
    let mut replies = String::new();
    for request in requests {
        if let Some(reply) = answer_request(methods, request.get(), call, refusal.clone()).await {
            replies.push(if replies.is_empty() { '[' } else { ',' });
            replies.push_str(&reply);
        }
        if replies.len() > MAX_BATCH_REPLY_BYTES {
            refusal =
                Some(over_limit(format!("a batch's replies are over {} MiB", MAX_BATCH_REPLY_BYTES >> 20)));
        }
    }
    (!replies.is_empty()).then(|| replies + "]")
}

async fn answer_request(
    methods: &Methods,
    json: &str,
    call: &Arc<Call>,
    refusal: Option<Error>,
) -> Option<String> {
    let request = match parse(json) {
        Ok(request) => request,
        Err(cause) => return Some(error_reply(salvage_id(json), invalid(&cause))),
    };
    let failure = match (refusal, methods.method(&request.method)) {
        (Some(refusal), _) => refusal.into(),
        (None, Some(MethodCallback::Async(method))) => {
            let mut extensions = Extensions::new();
            extensions.insert(call.clone());
            let params = Params::new(request.params.map(RawValue::get)).into_owned();
            let response = method(Id::Null, params, ConnectionId(0), usize::MAX, extensions).await;
            return request.id.map(|id| with_id(response, id));
        }
        (None, _) => Failure::malformed(
            ErrorCode::MethodNotFound,
            format!("there is no method {:.80?}", request.method),
            "`rpc.discover` lists them",
        ),
    };
    request.id.map(|id| error_reply(Some(id), failure))
}

fn parse(json: &str) -> Result<Request<'_>, String> {
    if !json.starts_with('{') {
        return Err("a request is not an object".into());
    }
    let request: Request =
        serde_json::from_str(json).map_err(|error| format!("{:.200}", error.to_string()))?;
    if request.id.is_some_and(|id| !is_id(id)) {
        return Err("`id` is not a string, a number or null".into());
    }
    if request.params.is_some_and(|params| !params.get().starts_with(['{', '['])) {
        return Err("`params` is not an object".into());
    }
    Ok(request)
}

fn is_id(value: &RawValue) -> bool {
    !value.get().starts_with(['{', '[', 't', 'f'])
}

fn salvage_id(json: &str) -> Option<&RawValue> {
    #[derive(Deserialize)]
    struct Identified<'a> {
        #[serde(borrow)]
        id: &'a RawValue,
    }
    let id = serde_json::from_str::<Identified>(json).ok()?.id;
    (json.starts_with('{') && is_id(id)).then_some(id)
}

/// jsonrpsee's ids cannot be negative or fractional, so it never sees the client's.
fn with_id(response: MethodResponse, id: &RawValue) -> String {
    response.as_json().get().replacen(r#""id":null"#, &format!(r#""id":{id}"#), 1)
}

pub fn error_reply(id: Option<&RawValue>, failure: Failure) -> String {
    with_id(MethodResponse::error(Id::Null, failure), id.unwrap_or(RawValue::NULL))
}

fn invalid(cause: &str) -> Failure {
    let fix = r#"send {"jsonrpc": "2.0", "id": 1, "method": "…", "params": {…}}"#;
    Failure::malformed(ErrorCode::InvalidRequest, format!("the request is invalid: {cause}"), fix)
}

fn over_limit(cause: String) -> Error {
    Error::new(Code::LimitExceeded, cause, "split it")
}

/// Params are named. An empty array counts as none, since Lua cannot tell it from an empty object.
pub fn named<T: DeserializeOwned>(params: &Params<'_>) -> Result<T, Failure> {
    let refuse = |cause| Failure::malformed(ErrorCode::InvalidParams, cause, "`rpc.discover` describes them");
    let json = match params.as_str() {
        Some(json) if params.is_object() => json,
        Some(json) if serde_json::from_str::<[IgnoredAny; 0]>(json).is_err() => {
            return Err(refuse("the params are positional, and must be named".into()));
        }
        _ => "{}",
    };
    serde_json::from_str(json)
        .map_err(|error| refuse(format!("the params are invalid: {:.500}", error.to_string())))
}

/// Gives a batch's requests, or `None` if there are too many to hold.
struct Batch;

impl<'de> Visitor<'de> for Batch {
    type Value = Option<Vec<&'de RawValue>>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a batch")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Self::Value, A::Error> {
        let mut requests = Vec::new();
        while let Some(request) = sequence.next_element()? {
            requests.extend((requests.len() <= MAX_BATCH).then_some::<&RawValue>(request));
        }
        Ok((requests.len() <= MAX_BATCH).then_some(requests))
    }
}
