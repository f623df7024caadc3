//! Closes a connection whose chunked body was left unread.
//!
//! actix-web goes on reading such a body, with no time limit, if it was dropped before the answer ended.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{Payload, ServiceRequest, ServiceResponse};
use actix_web::http::header::TRANSFER_ENCODING;
use actix_web::middleware::Next;
use actix_web::web::Bytes;
use actix_web::{Error, HttpMessage};
use futures_util::{StreamExt, stream};

pub async fn close_if_unread(
    mut request: ServiceRequest,
    next: Next<BoxBody>,
) -> Result<ServiceResponse, Error> {
    if !request.headers().contains_key(TRANSFER_ENCODING) {
        return next.call(request).await;
    }
    let payload = Rc::new(RefCell::new(request.take_payload()));
    let lent = payload.clone();
    request.set_payload(Payload::Stream {
        payload: stream::poll_fn(move |task| lent.borrow_mut().poll_next_unpin(task)).boxed_local(),
    });
    Ok(next.call(request).await?.map_body(|_, answer| Holding { answer, _payload: payload }.boxed()))
}

struct Holding {
    answer: BoxBody,
    _payload: Rc<RefCell<Payload>>,
}

impl MessageBody for Holding {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.answer.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        Pin::new(&mut self.answer).poll_next(task)
    }
}
