//! Seeded random number streams that do not depend on the platform or the thread count.

use rand::{Rng, SeedableRng, rngs::Xoshiro256PlusPlus};

pub type TaskRng = Xoshiro256PlusPlus;

/// Creates the generator of task `task_index` in a job seeded with `seed`.
pub fn create_rng(seed: u64, task_index: u64) -> TaskRng {
    TaskRng::seed_from_u64(TaskRng::seed_from_u64(seed).next_u64() ^ task_index)
}
