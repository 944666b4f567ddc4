//! Spreads copying and hashing over Bevy's task pool, when there is enough to pay for it.

use bevy::tasks::ComputeTaskPool;

/// Bytes of work that are worth one task, and so the size that large fields are cut into.
pub(crate) const GRAIN: usize = 256 * 1024;

/// What an item costs beyond its bytes, in bytes.
const ITEM_COST: usize = 512;

/// Calls `work` on parts of `items`, which together touch about `bytes` bytes. Returns what each
/// call did, in order.
pub(crate) fn map_parts<T: Send, R: Send>(
    items: &mut [T],
    bytes: usize,
    work: impl Fn(&mut [T]) -> R + Sync,
) -> Vec<R> {
    let worthwhile = (bytes.saturating_add(items.len() * ITEM_COST) / GRAIN).min(items.len());
    let Some(pool) = ComputeTaskPool::try_get().filter(|_| worthwhile > 1) else {
        return vec![work(items)];
    };
    // The calling thread works too. Two parts a thread even out parts of unequal cost.
    let size = items
        .len()
        .div_ceil(worthwhile.min(2 * (pool.thread_num() + 1)));
    let mut parts: Vec<_> = items.chunks_mut(size).map(|part| (part, None)).collect();
    let work = &work;
    pool.scope(|scope| {
        for (part, result) in &mut parts {
            scope.spawn(async move { *result = Some(work(part)) });
        }
    });
    parts.into_iter().filter_map(|(_, result)| result).collect()
}

fn pool_for(items: usize) -> Option<&'static ComputeTaskPool> {
    ComputeTaskPool::try_get().filter(|_| items * ITEM_COST > 4 * GRAIN)
}

/// Drops `value` on another thread, if it has enough `items` to pay for that.
pub(crate) fn drop_elsewhere(items: usize, value: impl Send + 'static) {
    if let Some(pool) = pool_for(items) {
        pool.spawn(async move { drop(value) }).detach();
    }
}

/// Calls both, at the same time if each goes through enough `items` to pay for that.
pub(crate) fn join<A: Send, B>(
    items: usize,
    elsewhere: impl FnOnce() -> A + Send,
    here: impl FnOnce() -> B,
) -> (A, B) {
    let Some(pool) = pool_for(items) else {
        return (elsewhere(), here());
    };
    let (mut first, mut second) = (None, None);
    pool.scope(|scope| {
        scope.spawn(async { first = Some(elsewhere()) });
        second = Some(here());
    });
    first
        .zip(second)
        .unwrap_or_else(|| unreachable!("a scope runs all that it is given"))
}
