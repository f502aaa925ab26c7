use std::fmt;
use std::sync::Arc;

use super::queue::{Callback, Queue, callback};
use crate::{MailError, Mailbox, Refused};

#[inline]
fn infallible<C>(closure: impl FnOnce(&mut C) + Send + 'static) -> Callback<C> {
    callback(|context, _| {
        closure(context);
        Ok(())
    })
}

/// Posts mail to a [`Mailbox`] from any thread: one mail for each closure.
pub struct MailSender<C>(pub(crate) Arc<Queue<C>>);

impl<C> MailSender<C> {
    /// Queues `mail` behind all earlier mail.
    ///
    /// # Errors
    ///
    /// Hands the mail back if the mailbox is closed or full.
    pub fn post<F>(&self, mail: F) -> Result<(), Refused<F>>
    where
        F: FnOnce(&mut C) + Send + 'static,
    {
        self.0.post(mail, infallible)
    }

    /// As [`post`](Self::post), for a mail that may yield to its mailbox or fail.
    ///
    /// # Errors
    ///
    /// Hands the mail back if the mailbox is closed or full.
    pub fn post_with<F>(&self, mail: F) -> Result<(), Refused<F>>
    where
        F: FnOnce(&mut C, &Mailbox<C>) -> Result<(), MailError> + Send + 'static,
    {
        self.0.post(mail, callback)
    }

    /// See [`Mailbox::close`].
    pub fn close(&self) {
        self.0.close();
    }
}

/// Submits callbacks to a [`Mailbox`] from any thread. All that wait share one mail.
///
/// Callbacks keep their order among themselves, but not against other mail: one may join a batch
/// whose mail is already ahead.
pub struct BatchRunner<C>(pub(crate) Arc<Queue<C>>);

impl<C> BatchRunner<C> {
    /// Queues `callback` behind all earlier callbacks.
    ///
    /// # Errors
    ///
    /// Hands the callback back if the mailbox is closed or full.
    #[inline]
    pub fn submit<F>(&self, callback: F) -> Result<(), Refused<F>>
    where
        F: FnOnce(&mut C) + Send + 'static,
    {
        self.0.submit(callback, infallible)
    }

    /// As [`submit`](Self::submit), for a callback that may yield to its mailbox or fail.
    ///
    /// # Errors
    ///
    /// Hands the callback back if the mailbox is closed or full.
    #[inline]
    pub fn submit_with<F>(&self, closure: F) -> Result<(), Refused<F>>
    where
        F: FnOnce(&mut C, &Mailbox<C>) -> Result<(), MailError> + Send + 'static,
    {
        self.0.submit(closure, callback)
    }

    /// Whether any mail or callback has not started, the rest of a running batch included. It takes
    /// no lock.
    #[inline]
    pub fn has_mail(&self) -> bool {
        self.0.has_unstarted()
    }
}

impl<C> Clone for MailSender<C> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<C> Clone for BatchRunner<C> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<C> fmt::Debug for MailSender<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MailSender").finish_non_exhaustive()
    }
}

impl<C> fmt::Debug for BatchRunner<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchRunner").field("has_mail", &self.has_mail()).finish_non_exhaustive()
    }
}
