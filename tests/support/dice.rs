//! Choices that are random, and the same at every run.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

/// `REALM_TEST_SEEDS=1000` searches further.
pub fn seeds(usual: u32) -> std::ops::Range<u32> {
    0..std::env::var("REALM_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

pub struct Dice(TestRng);

impl Dice {
    pub fn new(seed: u32) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(8)))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
