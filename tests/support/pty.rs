//! A terminal for tests.
