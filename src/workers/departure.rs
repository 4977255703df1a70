//! Notices when the client disconnects.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

use wasm_bindgen::prelude::*;
use worker::web_sys::AbortSignal;

/// Serves one task. A promise would be simpler, but awaiting one that never settles leaks.
pub struct Departure {
    signal: AbortSignal,
    state: Rc<(Cell<bool>, Cell<Option<Waker>>)>,
    _listener: Closure<dyn FnMut()>,
}

impl Departure {
    pub fn watch(signal: AbortSignal) -> Self {
        let state = Rc::new((Cell::new(signal.aborted()), Cell::new(None)));
        let shared = Rc::clone(&state);
        let listener = Closure::own_assert_unwind_safe(move || {
            shared.0.set(true);
            shared.1.take().into_iter().for_each(Waker::wake);
        });
        signal.set_onabort(Some(listener.as_ref().unchecked_ref()));
        Self { signal, state, _listener: listener }
    }

    pub fn has_happened(&self) -> bool {
        self.state.0.get()
    }

    pub async fn happens(&self) {
        poll_fn(|context| {
            self.state.1.set(Some(context.waker().clone()));
            if self.has_happened() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

impl Drop for Departure {
    fn drop(&mut self) {
        self.signal.set_onabort(None);
    }
}
