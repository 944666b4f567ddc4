//! Spreads copying and hashing over Bevy's task pool, when there is enough to pay for it.

use bevy::tasks::ComputeTaskPool;

/// Bytes of work that are worth one task, and so the size that large fields are cut into.
pub(crate) const GRAIN: usize = 256 * 1024;

/// What going through one job costs beyond its bytes, in bytes.
pub(crate) const JOB_COST: usize = 256;

/// How many parts to cut work of that many bytes into.
pub(crate) fn parts_for(bytes: usize) -> usize {
    // The calling thread works too. Two parts a thread even out parts of unequal cost.
    let most = ComputeTaskPool::try_get().map_or(1, |pool| 2 * (pool.thread_num() + 1));
    // Much work gets more, or the slowest thread would keep the rest waiting for long.
    (bytes / GRAIN).clamp(1, most.max(bytes / (4 * GRAIN)).min(8 * most))
}

/// Calls `work` on each of `parts`, which together touch about `bytes` bytes. Returns what each call
/// did, in order.
pub(crate) fn map<T: Send, R: Send>(
    parts: Vec<T>,
    bytes: usize,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let Some(pool) = ComputeTaskPool::try_get().filter(|_| parts_for(bytes).min(parts.len()) > 1)
    else {
        return parts.into_iter().map(work).collect();
    };
    let mut results: Vec<_> = parts.iter().map(|_| None).collect();
    let work = &work;
    pool.scope(|scope| {
        for (part, result) in parts.into_iter().zip(&mut results) {
            scope.spawn(async move { *result = Some(work(part)) });
        }
    });
    results.into_iter().flatten().collect()
}

/// As [`map`], on even parts of `items`.
pub(crate) fn map_parts<T: Send, R: Send>(
    items: &mut [T],
    bytes: usize,
    work: impl Fn(&mut [T]) -> R + Sync,
) -> Vec<R> {
    let size = items.len().div_ceil(parts_for(bytes)).max(1);
    map(items.chunks_mut(size).collect(), bytes, work)
}

/// Calls both, at the same time if they touch enough `bytes` to pay for that.
pub(crate) fn join(bytes: usize, elsewhere: impl FnOnce() + Send, here: impl FnOnce()) {
    match ComputeTaskPool::try_get().filter(|_| parts_for(bytes) > 2) {
        Some(pool) => {
            pool.scope(|scope| {
                scope.spawn(async { elsewhere() });
                here();
            });
        }
        None => {
            elsewhere();
            here();
        }
    }
}
