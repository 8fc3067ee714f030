//! Taking a mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic elsewhere stops the engine by itself, and is no reason for a second.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
