//! Happens-before, as plain sequences of events on one variable.

use offramp_core::check::races::{Cell, Order, SyncScope, TeamBarrier, Touch};

const READ: Touch = Touch::READ;
const WRITE: Touch = Touch::WRITE;
const UPDATE: Touch = Touch { writes: true, atomic: Some(SyncScope::Device) };
const FLAG: usize = 0x1000;

#[derive(Default)]
struct Run {
    order: Order,
    cell: Cell,
}

impl Run {
    /// In the first team of a kernel.
    fn new() -> Self {
        let mut run = Self::default();
        run.order.begin([]);
        run.order.begin_team(128);
        run
    }

    fn on(&mut self, thread: u32) -> &mut Order {
        self.order.switch_to(thread);
        &mut self.order
    }

    /// The thread whose earlier access this one races with.
    fn rival(&mut self, thread: u32, touch: Touch) -> Option<u32> {
        self.order.switch_to(thread);
        if touch.atomic.is_none() && self.cell.try_touch(&self.order, touch, 1) {
            return None;
        }
        self.cell.touch(&mut self.order, touch, 1, |_| false).map(|stamp| stamp.thread())
    }

    fn barrier(&mut self, barrier: TeamBarrier, threads: &[u32]) {
        threads.iter().for_each(|&thread| self.on(thread).arrive(barrier));
        threads.iter().for_each(|&thread| self.on(thread).depart());
    }
}

#[test]
fn two_threads_race_unless_both_read_or_both_are_atomic() {
    let pairs = [
        (READ, READ, None),
        (UPDATE, UPDATE, None),
        (READ, WRITE, Some(3)),
        (WRITE, READ, Some(3)),
        (WRITE, WRITE, Some(3)),
        (UPDATE, READ, Some(3)),
        (READ, UPDATE, Some(3)),
    ];
    for (first, second, rival) in pairs {
        let mut run = Run::new();
        assert_eq!([run.rival(3, first), run.rival(3, second)], [None; 2]);
        let mut run = Run::new();
        assert_eq!([run.rival(3, first), run.rival(4, second)], [None, rival]);
    }
}

#[test]
fn a_barrier_orders_its_own_team_only() {
    let mut run = Run::new();
    run.rival(0, WRITE);
    run.barrier(TeamBarrier::Block, &[0, 1]);
    assert_eq!(run.rival(1, WRITE), None);
    run.barrier(TeamBarrier::Region, &[1]);
    assert_eq!(run.rival(0, READ), Some(1));

    run.order.begin_team(128);
    run.barrier(TeamBarrier::Block, &[0, 1]);
    assert_eq!(run.rival(1, READ), Some(1));
}

#[test]
fn a_warps_barrier_orders_only_the_lanes_at_it() {
    let mut run = Run::new();
    run.rival(33, WRITE);
    [33, 34].into_iter().for_each(|thread| run.on(thread).arrive_in_warp(0b110));
    [33, 34].into_iter().for_each(|thread| run.on(thread).depart_in_warp(32));
    assert_eq!([34, 35, 1].map(|thread| run.rival(thread, READ)), [None, Some(33), Some(33)]);
}

#[test]
fn a_flag_hands_data_over_only_from_a_release_to_an_acquire_within_its_scope() {
    let cases = [
        (true, true, SyncScope::Device, true, None),
        (true, true, SyncScope::Team, false, None),
        (true, true, SyncScope::Team, true, Some(0)),
        (false, true, SyncScope::Device, false, Some(0)),
        (true, false, SyncScope::Device, false, Some(0)),
    ];
    for (releases, acquires, scope, is_other_team, rival) in cases {
        let mut run = Run::new();
        run.rival(0, WRITE);
        run.on(0).atomic_store(FLAG, releases, false, scope);
        if is_other_team {
            run.order.begin_team(128);
        }
        run.on(1).atomic_load(FLAG, acquires, scope);
        assert_eq!(run.rival(1, READ), rival);
    }
}

#[test]
fn what_follows_a_release_is_not_handed_over() {
    let mut run = Run::new();
    run.on(0).atomic_store(FLAG, true, false, SyncScope::Device);
    run.rival(0, WRITE);
    run.on(1).atomic_load(FLAG, true, SyncScope::Device);
    assert_eq!(run.rival(1, READ), Some(0));
}

#[test]
fn fences_round_a_relaxed_counter_order_all_teams_before_the_last() {
    let mut run = Run::new();
    run.rival(5, WRITE);
    run.barrier(TeamBarrier::Block, &[0, 5]);
    for _ in 0..100 {
        run.on(0).fence(true, true, SyncScope::Device);
        run.on(0).atomic_load(FLAG, false, SyncScope::Device);
        run.on(0).atomic_store(FLAG, false, true, SyncScope::Device);
        run.order.begin_team(128);
    }

    run.on(0).atomic_load(FLAG, false, SyncScope::Device);
    assert_eq!(run.rival(0, READ), Some(5));
    run.on(0).fence(true, false, SyncScope::Device);
    run.barrier(TeamBarrier::Block, &[0, 7]);
    assert_eq!(run.rival(7, READ), None);
}

#[test]
fn an_atomic_does_not_hide_the_plain_write_before_it() {
    let mut run = Run::new();
    run.rival(0, WRITE);
    run.barrier(TeamBarrier::Block, &[0, 1]);
    assert_eq!([run.rival(1, UPDATE), run.rival(2, READ)], [None, Some(1)]);
    run.order.begin_team(128);
    assert_eq!(run.rival(9, UPDATE), Some(0));
}

#[test]
fn a_kernel_follows_all_but_those_beside_it() {
    for is_beside in [false, true] {
        let mut run = Run::new();
        run.rival(2, WRITE);
        let epochs = 1..run.order.epoch() + 1;
        run.order.begin(is_beside.then_some(epochs));
        run.order.begin_team(128);
        assert_eq!(run.rival(2, READ), is_beside.then_some(2));
    }
}
