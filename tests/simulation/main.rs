//! Seeded randomized tests: the crash simulation, and fuzzing of the parsers.
//!
//! `QD_SEEDS=N` or `QD_SEEDS=FROM..TO` selects the seeds.

mod fuzz;
mod simulator;

use std::panic::{RefUnwindSafe, catch_unwind};

/// Calls `run_seed` for every seed, on all cores, and returns the results.
fn run_seeds<T: Send>(default_seed_count: u64, run_seed: impl Fn(u64) -> T + Sync + RefUnwindSafe) -> Vec<T> {
    let seed_range = std::env::var("QD_SEEDS").unwrap_or(default_seed_count.to_string());
    let (from, to) = seed_range.split_once("..").unwrap_or(("0", &seed_range));
    let seeds: std::ops::Range<u64> = from.parse().unwrap()..to.parse().unwrap();
    let core_count = std::thread::available_parallelism().unwrap().get();
    let run_partition = |core| {
        let partition = seeds.clone().skip(core).step_by(core_count);
        partition
            .map(|seed| {
                catch_unwind(|| run_seed(seed))
                    .unwrap_or_else(|_| panic!("QD_SEEDS={seed}..{} fails", seed + 1))
            })
            .collect()
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..core_count).map(|core| scope.spawn(move || -> Vec<T> { run_partition(core) })).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}
