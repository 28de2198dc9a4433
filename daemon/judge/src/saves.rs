//! One save is one question: whoever may create a temporary file may also set its mode and rename it.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::stat::Identity;

const MAX_SAVES: usize = 64;
const SAVE_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Saves(Mutex<VecDeque<(Save, Instant)>>);

#[derive(PartialEq)]
pub struct Save {
    pub file: Identity,
    /// The command that made it.
    pub process: Option<u64>,
    /// The rule that it was allowed under.
    pub rule: Option<String>,
}

impl Saves {
    pub fn begin(&self, save: Save) {
        let mut saves = self.0.lock().unwrap();
        saves.truncate(MAX_SAVES - 1);
        saves.push_front((save, Instant::now()));
    }

    pub fn has(&self, wanted: &Save) -> bool {
        self.0.lock().unwrap().iter().any(|(save, began)| save == wanted && began.elapsed() < SAVE_TIME)
    }

    pub fn end(&self, file: Identity) {
        self.0.lock().unwrap().retain(|(save, _)| save.file != file);
    }
}
