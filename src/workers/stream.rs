//! Reads bodies within a cap, and relays one while keeping a copy.

use std::cell::RefCell;
use std::pin::pin;
use std::thread::LocalKey;

use futures_util::future::{Either, select};
use serde_json::json;
use wasm_bindgen::prelude::*;
use worker::js_sys::{Promise, Uint8Array};
use worker::wasm_bindgen_futures::JsFuture;
use worker::web_sys::{ReadableStream, WritableStream};

use super::clock::RuntimeClock;
use super::departure::Departure;
use super::js;
use crate::gate::{RelayEnd, Relayed};
use crate::http::budget::{self, Budget};
use crate::outage::Outage;
use crate::time::{Clock, Millis};

#[wasm_bindgen]
extern "C" {
    type Readable;
    #[wasm_bindgen(method, catch, js_name = getReader)]
    fn reader(this: &Readable) -> Result<Reader, JsValue>;
    #[wasm_bindgen(method, catch, js_name = pipeTo)]
    fn pipe_to(this: &Readable, to: &WritableStream, options: &JsValue)
    -> Result<Promise, JsValue>;

    type Reader;
    #[wasm_bindgen(method, catch)]
    fn read(this: &Reader) -> Result<Promise, JsValue>;
    #[wasm_bindgen(method, catch, js_name = releaseLock)]
    fn release(this: &Reader) -> Result<(), JsValue>;

    type ReadResult;
    #[wasm_bindgen(method, getter)]
    fn value(this: &ReadResult) -> JsValue;
}

thread_local! {
    pub static REQUEST_BODIES: RefCell<Budget> = const { RefCell::new(Budget::new(budget::REQUEST_BODIES)) };
    pub static RESPONSE_COPIES: RefCell<Budget> = const { RefCell::new(Budget::new(budget::RESPONSE_COPIES)) };
}

/// One request's part of a budget, given back on drop.
pub struct Share {
    budget: &'static LocalKey<RefCell<Budget>>,
    id: u64,
}

impl Share {
    pub fn of(budget: &'static LocalKey<RefCell<Budget>>) -> Self {
        Self { budget, id: budget.with_borrow_mut(Budget::new_share) }
    }

    fn grow(&self, bytes: usize) -> bool {
        self.budget.with_borrow_mut(|budget| budget.grow(self.id, bytes, RuntimeClock.now()))
    }

    fn release(&self) {
        self.budget.with_borrow_mut(|budget| budget.release(self.id));
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.release();
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReadError {
    Cut,
    OverCap,
    OverBudget,
}

/// Chunks stay in JavaScript until the body is whole: Wasm memory never shrinks.
struct Buffer<'a> {
    chunks: Vec<Uint8Array>,
    length: usize,
    cap: usize,
    share: Option<&'a Share>,
}

impl Buffer<'_> {
    fn push(&mut self, chunk: &Uint8Array) -> Result<(), ReadError> {
        let length = chunk.length() as usize;
        self.length = self
            .length
            .checked_add(length)
            .filter(|&total| total <= self.cap)
            .ok_or(ReadError::OverCap)?;
        if self.share.is_some_and(|share| !share.grow(length)) {
            return Err(ReadError::OverBudget);
        }
        self.chunks.push(chunk.clone());
        Ok(())
    }

    fn into_bytes(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.length);
        self.chunks.iter().for_each(|chunk| bytes.extend(chunk.to_vec()));
        bytes
    }
}

/// A body that is being read. A response without one reads as empty.
pub struct Source {
    stream: Option<(Readable, Reader)>,
    /// Kept, so that dropping a read in progress loses no chunk.
    reading: Option<JsFuture>,
}

impl Source {
    pub fn new(body: Option<ReadableStream>) -> Result<Self, Outage> {
        let lock = |stream: Readable| stream.reader().map(|reader| (stream, reader));
        Ok(Self { stream: body.map(JsCast::unchecked_into).map(lock).transpose()?, reading: None })
    }

    pub async fn read_all(
        &mut self,
        cap: usize,
        share: Option<&Share>,
    ) -> Result<Vec<u8>, ReadError> {
        self.read_into(Buffer { chunks: Vec::new(), length: 0, cap, share }).await
    }

    async fn read_into(&mut self, mut buffer: Buffer<'_>) -> Result<Vec<u8>, ReadError> {
        while let Some(chunk) = self.next().await? {
            buffer.push(&chunk)?;
        }
        Ok(buffer.into_bytes())
    }

    async fn next(&mut self) -> Result<Option<Uint8Array>, ReadError> {
        let Some((_, reader)) = &self.stream else { return Ok(None) };
        let reading = match &mut self.reading {
            Some(reading) => reading,
            idle => idle.insert(reader.read().map_err(|_| ReadError::Cut)?.into()),
        };
        let result = reading.await;
        self.reading = None;
        let chunk = result.map_err(|_| ReadError::Cut)?.unchecked_into::<ReadResult>().value();
        if chunk.is_undefined() {
            self.stream = None;
            return Ok(None);
        }
        chunk.dyn_into().map(Some).map_err(|_| ReadError::Cut)
    }
}

/// Moves a body from the origin to the buyer.
pub struct Relay<'a> {
    source: Source,
    sink: &'a WritableStream,
    /// Absent once the body has outgrown the cap.
    copy: Option<Buffer<'a>>,
    sent_any: bool,
}

impl<'a> Relay<'a> {
    pub fn new(source: Source, sink: &'a WritableStream, cap: usize, share: &'a Share) -> Self {
        let copy = Buffer { chunks: Vec::new(), length: 0, cap, share: Some(share) };
        Self { source, sink, copy: Some(copy), sent_any: false }
    }

    pub async fn run(mut self, departure: &Departure, drain: Millis) -> Relayed {
        let end = match select(pin!(departure.happens()), pin!(self.pump())).await {
            Either::Right((Ok(end), _)) => Some(end),
            _ => None,
        };
        let copy = match (end, self.copy) {
            (Some(RelayEnd::OriginCut), _) | (_, None) => None,
            (_, Some(copy)) => {
                RuntimeClock.within(drain, self.source.read_into(copy)).await.and_then(Result::ok)
            }
        };
        let left =
            if self.sent_any { RelayEnd::BuyerCut } else { RelayEnd::BuyerLeftBeforeFirstByte };
        Relayed { end: end.unwrap_or(left), copy }
    }

    /// An error is the buyer's side failing.
    async fn pump(&mut self) -> Result<RelayEnd, JsValue> {
        let writer = Writer::of(self.sink)?;
        while let Some(copy) = &mut self.copy {
            let chunk = match self.source.next().await {
                Ok(Some(chunk)) => chunk,
                Ok(None) => {
                    return JsFuture::from(writer.0.close()).await.map(|_| RelayEnd::Complete);
                }
                Err(_) => return Ok(RelayEnd::OriginCut),
            };
            if copy.push(&chunk).is_err() {
                copy.share.into_iter().for_each(Share::release);
                self.copy = None;
            }
            JsFuture::from(writer.0.write_with_chunk(&chunk)).await?;
            self.sent_any = true;
        }
        drop(writer);
        self.pipe_rest().await
    }

    /// With nothing to copy, the runtime moves the bytes and no code of ours runs for them.
    async fn pipe_rest(&mut self) -> Result<RelayEnd, JsValue> {
        let Some((stream, reader)) = self.source.stream.take() else {
            return Ok(RelayEnd::OriginCut);
        };
        reader.release()?;
        let options = js::to_js(&json!({ "preventAbort": true })).map_err(|outage| outage.0)?;
        if JsFuture::from(stream.pipe_to(self.sink, &options)?).await.is_ok() {
            return Ok(RelayEnd::Complete);
        }
        // If the buyer's side still takes a write, it was the origin's that failed.
        let writer = Writer::of(self.sink)?;
        JsFuture::from(writer.0.write_with_chunk(&Uint8Array::new_with_length(0))).await?;
        Ok(RelayEnd::OriginCut)
    }
}

/// Unlocks the stream when dropped, so that it can still be aborted.
struct Writer(worker::web_sys::WritableStreamDefaultWriter);

impl Writer {
    fn of(stream: &WritableStream) -> Result<Self, JsValue> {
        stream.get_writer().map(Self)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.release_lock();
    }
}
