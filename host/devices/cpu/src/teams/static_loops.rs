//! Loops whose iterations are dealt out beforehand: `distribute`, and `for` with a static schedule.

use super::task::ImplicitTask;

/// The bits of a schedule that say `monotonic` or `nonmonotonic`.
pub(super) const MODIFIERS: i32 = 3 << 29;

pub(super) const STATIC_CHUNKED: i32 = 33;
pub(super) const STATIC: i32 = 34;
/// One block for each thread, in whole chunks, as `schedule(simd: static, n)` asks.
const STATIC_ALIGNED: i32 = 45;
const DISTRIBUTE_CHUNKED: i32 = 91;
const DISTRIBUTE: i32 = 92;

/// The type of a loop's bounds. All arithmetic on them is in 64 bits, and wraps.
pub(super) trait Bound: Copy + PartialOrd {
    /// The type of its step and its chunk size.
    type Step: Bound + Into<i64>;
    fn widen(self) -> u64;
    fn narrow(value: u64) -> Self;
}

macro_rules! bounds {
    ($($type:ty: $step:ty),*) => {$(
        impl Bound for $type {
            type Step = $step;

            #[inline]
            fn widen(self) -> u64 {
                self as u64
            }

            #[inline]
            fn narrow(value: u64) -> Self {
                value as Self
            }
        }
    )*};
}

bounds!(i32: i32, u32: i32, i64: i64, u64: i64);

/// A loop's iterations, numbered from 0.
#[derive(Clone, Copy, Default)]
pub(super) struct Iterations {
    first: u64,
    pub(super) step: u64,
    pub(super) count: u64,
}

impl Iterations {
    /// Both bounds are inclusive.
    #[inline]
    pub(super) fn new<B: Bound>(lower: B, upper: B, step: B::Step) -> Self {
        let step: i64 = step.into();
        let (low, high) = if step < 0 { (upper, lower) } else { (lower, upper) };
        let span: u64 = high.widen().wrapping_sub(low.widen());
        let count: u64 = match step.unsigned_abs() {
            _ if high < low => 0,
            0 | 1 => span.saturating_add(1),
            stride => span / stride + 1,
        };
        Self { first: lower.widen(), step: step.cast_unsigned(), count }
    }

    /// The loop variable in iteration `index`.
    #[inline]
    pub(super) fn at<B: Bound>(&self, index: u64) -> B {
        B::narrow(self.first.wrapping_add(index.wrapping_mul(self.step)))
    }
}

/// A worker's chunks: `len` iterations from `first`, and as many again after each `period`.
#[derive(Debug, PartialEq, Eq)]
struct Deal {
    first: u64,
    len: u64,
    period: u64,
    has_last: bool,
}

/// Worker `number` of `workers` gets one even block.
#[inline]
fn deal_blocks(trips: u64, number: u64, workers: u64) -> Deal {
    let (each, spare) = (trips / workers, trips % workers);
    let (first, len) = (number * each + number.min(spare), each + u64::from(number < spare));
    Deal { first, len, period: trips, has_last: len > 0 && first + len == trips }
}

/// It gets chunks in turn. The compiler's code cuts the last one short.
fn deal_chunks(trips: u64, number: u64, workers: u64, chunk: u64) -> Deal {
    let chunk: u64 = chunk.clamp(1, trips);
    let chunks: u64 = trips.div_ceil(chunk);
    let (first, len) = if number < chunks { (number * chunk, chunk) } else { (trips, 0) };
    let period: u64 = chunk.wrapping_mul(workers.min(chunks));
    Deal { first, len, period, has_last: number == (chunks - 1) % workers }
}

/// Where `__kmpc_for_static_init` leaves its answer.
pub(super) struct LoopBounds<'a, B: Bound> {
    pub(super) has_last: Option<&'a mut i32>,
    pub(super) lower: &'a mut B,
    pub(super) upper: &'a mut B,
    pub(super) stride: &'a mut B::Step,
}

/// Narrows a loop's bounds to the first chunk of this task's team or thread.
#[inline]
pub(super) fn begin<B: Bound>(
    task: &ImplicitTask<'_>,
    schedule: i32,
    bounds: LoopBounds<'_, B>,
    step: B::Step,
    chunk: B::Step,
) {
    let schedule: i32 = schedule & !MODIFIERS;
    let (number, workers) = match schedule {
        DISTRIBUTE | DISTRIBUTE_CHUNKED => (task.group.number.into(), task.group.count.into()),
        _ => (task.number.into(), task.team_size().into()),
    };
    let all = Iterations::new(*bounds.lower, *bounds.upper, step);
    let (trips, chunk) = (all.count, Into::<i64>::into(chunk).max(1).cast_unsigned());

    let deal: Deal = match schedule {
        _ if trips == 0 => Deal { first: 0, len: 0, period: 1, has_last: false },
        // A team's chunk decides which of its threads runs an iteration, so it is always kept.
        _ if workers == 1 && schedule != DISTRIBUTE_CHUNKED => {
            Deal { first: 0, len: trips, period: trips, has_last: true }
        }
        STATIC_CHUNKED | DISTRIBUTE_CHUNKED => deal_chunks(trips, number, workers, chunk),
        STATIC_ALIGNED => {
            deal_chunks(trips, number, workers, trips.div_ceil(workers).next_multiple_of(chunk))
        }
        _ => deal_blocks(trips, number, workers),
    };

    if trips > 0 {
        *bounds.lower = all.at(deal.first);
        *bounds.upper = all.at(deal.first.wrapping_add(deal.len).wrapping_sub(1));
    }
    *bounds.stride = Bound::narrow(deal.period.wrapping_mul(all.step));
    if let Some(has_last) = bounds.has_last {
        *has_last = deal.has_last.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deal_covers_each_iteration_once_and_names_the_last_worker() {
        for (trips, workers) in (1..20).flat_map(|trips| (1..7).map(move |count| (trips, count))) {
            for chunk in [None, Some(1), Some(3), Some(50)] {
                let mut seen: Vec<u64> = Vec::new();
                for number in 0..workers {
                    let deal = chunk.map_or(deal_blocks(trips, number, workers), |chunk| {
                        deal_chunks(trips, number, workers, chunk)
                    });
                    let starts = (deal.first..trips).step_by(deal.period as usize);
                    let own: Vec<u64> =
                        starts.flat_map(|start| start..trips.min(start + deal.len)).collect();
                    assert_eq!(deal.has_last, own.contains(&(trips - 1)));
                    seen.extend(own);
                }
                seen.sort_unstable();
                assert_eq!(seen, (0..trips).collect::<Vec<_>>(), "{trips} {workers} {chunk:?}");
            }
        }
    }

    #[test]
    fn bounds_of_either_sign_are_counted() {
        assert_eq!(Iterations::new(-3_i32, 3, 2).count, 4);
        assert_eq!(Iterations::new(10_u32, 1, -3).at::<u32>(3), 1);
        assert_eq!(Iterations::new(0_u32, u32::MAX, 1).count, 1 << 32);
        assert_eq!(Iterations::new(0_i64, -1, 1).count, 0);
    }
}
