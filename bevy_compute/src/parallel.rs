//! Spreads copying and hashing over Bevy's task pool, when there is enough to pay for it.

use bevy::tasks::ComputeTaskPool;

/// Bytes of work that are worth one task, and so the size that large fields are cut into.
pub(crate) const GRAIN: usize = 256 * 1024;

/// What an item costs beyond its bytes, in bytes.
const ITEM_COST: usize = 128;

/// Calls `work` on parts of `items`, which together touch about `bytes` bytes.
pub(crate) fn for_each_part<T: Send>(
    items: &mut [T],
    bytes: usize,
    work: impl Fn(&mut [T]) + Sync,
) {
    let worthwhile = (bytes.saturating_add(items.len() * ITEM_COST) / GRAIN).min(items.len());
    let Some(pool) = ComputeTaskPool::try_get().filter(|_| worthwhile > 1) else {
        return work(items);
    };
    // The calling thread works too. Two parts a thread even out parts of unequal cost.
    let parts = worthwhile.min(2 * (pool.thread_num() + 1));
    let work = &work;
    pool.scope(|scope| {
        for part in items.chunks_mut(items.len().div_ceil(parts)) {
            scope.spawn(async move { work(part) });
        }
    });
}
