use offramp::device::*;
use offramp::kernel;

#[kernel]
fn own_row_twice(_: &Thread, mut rows: Rows<f32>) {
    let (first, second) = (rows.own().unwrap(), rows.own().unwrap());
    first.swap_with_slice(second);
}

#[kernel]
fn blocks_output_twice(_: &Thread, #[per_block] mut sums: Disjoint<f32>) {
    let first = sums.own().unwrap();
    sums.iter_mut().for_each(|(_, sum)| *sum = *first);
}

#[kernel]
fn row_through_a_shuffle(thread: &Thread, rows: Rows<f32>) {
    thread.shuffle::<usize>(rows, 0);
}

#[kernel]
fn row_through_shared_memory(_: &Thread, mut rows: Rows<f32>, #[shared] cell: &SharedCell<usize>) {
    cell.set(rows.own().unwrap());
}

#[kernel]
fn row_outlives_the_launch(_: &Thread, _kept: Rows<'static, f32>) {}

fn main() {}
