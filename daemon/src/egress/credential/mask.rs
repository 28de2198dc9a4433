//! Overwrites a secret that an upstream echoes, as some do in their errors.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper::body::{Body, Bytes, Frame, Incoming};
use memchr::memmem;

/// A shorter secret would match ordinary text, and corrupt replies.
const MIN_SECRET_BYTES: usize = 8;

/// Keeps lengths as they are, so that a reply's `Content-Length` stays true.
pub struct Mask {
    secret: Vec<u8>,
    /// The end of what came so far, where it could be the start of the secret.
    held: Vec<u8>,
}

impl Mask {
    pub fn new(secret: String) -> Self {
        Self { secret: secret.into(), held: Vec::new() }
    }

    pub fn whole(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        let found = memmem::find_iter(&bytes, &self.secret).filter(|_| self.secret.len() >= MIN_SECRET_BYTES);
        for start in found.collect::<Vec<_>>() {
            bytes[start..][..self.secret.len()].fill(b'*');
        }
        bytes
    }

    /// What can be passed on once `piece` has come. A secret has no line end, so no line is held up.
    fn next(&mut self, piece: &[u8]) -> Vec<u8> {
        let mut bytes = self.whole([&self.held, piece].concat());
        let mut starts = bytes.len().saturating_sub(self.secret.len() - 1)..bytes.len();
        let start = starts.find(|&start| self.secret.starts_with(&bytes[start..]));
        self.held = bytes.split_off(start.unwrap_or(bytes.len()));
        bytes
    }
}

/// A reply's body, passed on as it arrives. Trailers are left out.
pub struct Masked {
    pub body: Incoming,
    pub mask: Mask,
}

impl Body for Masked {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        loop {
            let bytes = match ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose()? {
                Some(frame) => frame.data_ref().map(|piece| self.mask.next(piece)).unwrap_or_default(),
                None if self.mask.held.is_empty() => return Poll::Ready(None),
                None => std::mem::take(&mut self.mask.held),
            };
            if !bytes.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(bytes.into()))));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_secret_is_masked_across_any_pieces(text in "(abab-aba|abab-|a|b|\n){0,30}", size in 1..20usize) {
            let (mut mask, mut passed) = (Mask::new("abab-aba".into()), Vec::new());
            for piece in text.as_bytes().chunks(size) {
                passed.extend(mask.next(piece));
                prop_assert!(!piece.ends_with(b"\n") || mask.held.is_empty());
            }
            passed.extend(mask.held);
            prop_assert_eq!(String::from_utf8(passed).unwrap(), text.replace("abab-aba", "********"));
        }
    }
}
