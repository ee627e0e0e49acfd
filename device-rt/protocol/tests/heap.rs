//! The heap's bitmap, under the host's threads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offramp_device_protocol::heap::{Bitmap, Caller, UNIT, bitmap_bytes, word_count};

const ALONE: Caller = Caller { number: 0, count: 1 };

fn zeros(count: usize) -> Vec<AtomicU64> {
    (0..count).map(|_| AtomicU64::new(0)).collect()
}

#[test]
fn the_bitmap_and_its_units_fit_in_the_heap() {
    for size in [0, 4096, 4143, 4144, 1 << 20, 64 << 20, 1 << 36] {
        let used = bitmap_bytes(size) + word_count(size) * 64 * UNIT;
        assert!(used <= size && size - used < 2100, "{used} of {size}");
    }
}

#[test]
fn every_size_fills_the_heap_after_every_other() {
    let words = zeros(600);
    let bitmap = Bitmap(&words);
    for (units, fit) in [(1, 38400), (64 * 600, 1), (21, 1800), (65, 300), (64, 600), (300, 120)] {
        let mut claimed: Vec<u64> = std::iter::from_fn(|| bitmap.claim(units, ALONE)).collect();
        claimed.sort_unstable();
        assert_eq!(claimed.len(), fit, "blocks of {units}");
        assert!(claimed.windows(2).all(|pair| pair[0] + units <= pair[1]));
        claimed.into_iter().for_each(|first| bitmap.release(first, units));
        assert!(words.iter().all(|word| word.load(Relaxed) == 0));
    }
    assert_eq!(bitmap.claim(64 * 600 + 1, ALONE), None);
    assert_eq!(Bitmap(&[]).claim(1, ALONE), None);
}

#[test]
fn each_thread_of_a_full_grid_gets_the_first_place_that_it_tries() {
    let (words, count) = (zeros(32_000), 270_000);
    for number in (0..count).rev() {
        let expected = number / 21 * 64 + number % 21 * 3;
        assert_eq!(Bitmap(&words).claim(3, Caller { number, count }), Some(expected));
    }
}

#[test]
fn many_small_blocks_leave_room_for_a_large_one() {
    let words = zeros(4096);
    for index in 0..10_000 {
        Bitmap(&words).claim(2, Caller { number: index % 100, count: 100 }).unwrap();
    }
    assert!(Bitmap(&words).claim(2048 * 64, ALONE).is_some());
}

#[test]
fn threads_never_share_a_unit() {
    let (words, owners) = (zeros(24), zeros(24 * 64));
    let churn = |number: u64| {
        for round in 0..20_000 {
            let units = [1, 7, 33, 64, 130][(round + number as usize) % 5];
            let Some(first) = Bitmap(&words).claim(units, Caller { number: 0, count: 1 }) else {
                continue;
            };
            let owned = &owners[first as usize..][..units as usize];
            assert!(owned.iter().all(|owner| owner.swap(number, Relaxed) == 0));
            assert!(owned.iter().all(|owner| owner.swap(0, Relaxed) == number));
            Bitmap(&words).release(first, units);
        }
    };
    std::thread::scope(|scope| (1..=6).for_each(|number| drop(scope.spawn(move || churn(number)))));
    assert!(words.iter().all(|word| word.load(Relaxed) == 0));
}
