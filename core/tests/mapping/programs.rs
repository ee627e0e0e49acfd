//! Random programs, run on the table and on the model and compared after every construct.

use offramp_core::mapping::{
    Counts, Ending, Label, MapError, MapItem, MapType, Owner, Plan, Sharing,
};
use offramp_core::{DeviceAddr, HostRange};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::common::repeatable;
use crate::machine::{
    Answer, BLOCKED, HOST_LEN, Machine, PLANNED, PROGRAM_MEMORY, host, item, range, through,
};
use crate::model::{Held, Model, Refusal};

/// Host memory is a few variables, so that items often meet.
const VARIABLE: usize = 64;
const VARIABLES: usize = 4;

#[derive(Clone, Debug)]
enum Event {
    Enter(Vec<MapItem>),
    Exit(Vec<MapItem>),
    Update(Vec<MapItem>),
    Open(Vec<MapItem>),
    Close(usize),
    /// Reserves, allocates at most this many blocks, and gives up.
    Cancel(Vec<MapItem>, usize),
    Associate(usize, usize),
    Disassociate(usize),
}

fn spans() -> impl Strategy<Value = (usize, usize)> {
    let within = prop_oneof![
        4 => Just((0, VARIABLE)),
        3 => select(vec![(0, 32), (16, 32), (32, 32), (16, 8)]),
        2 => (0..VARIABLE, Just(0)),
        1 => (0..VARIABLE, 1..VARIABLE),
    ];
    (0..VARIABLES, within).prop_map(|(index, (start, len))| (index * VARIABLE + start, len))
}

fn kinds() -> impl Strategy<Value = MapType> {
    const ONE_IN: [(u8, MapType); 10] = [
        (2, MapType::TO),
        (2, MapType::FROM),
        (2, MapType::PARAMETER),
        (2, MapType::CLOSE),
        (4, MapType::ALWAYS),
        (4, MapType::IMPLICIT),
        (4, MapType::DELETE),
        (8, MapType::HOLD),
        (8, MapType::RETURN),
        (16, MapType::PRESENT),
    ];
    any::<[u8; 10]>().prop_map(|rolls| {
        let chosen = ONE_IN.iter().zip(rolls).filter(|((odds, _), roll)| roll % odds == odds - 1);
        chosen.fold(MapType::NONE, |kind, (&(_, bit), _)| kind | bit)
    })
}

fn items() -> impl Strategy<Value = Vec<MapItem>> {
    let pointers = (0..VARIABLES * 2).prop_map(|slot| slot * VARIABLE / 2);
    let one =
        (spans(), kinds(), pointers, 0..16).prop_map(|((start, len), kind, pointer, form)| {
            let always = MapType(kind.0 & MapType::ALWAYS.0);
            let private = MapType(kind.0 & MapType::TO.0) | MapType::PRIVATE | MapType::PARAMETER;
            match form {
                0..6 => item(start, len, kind),
                6..8 => {
                    MapItem { base: host(start / VARIABLE * VARIABLE), ..item(start, len, kind) }
                }
                8..10 => through(pointer, start, len, kind | MapType::POINTER_AND_OBJECT),
                10 => through(pointer, start, 8, always | MapType::ATTACH),
                11 => through(pointer, start, 24, always | MapType::ATTACH),
                12 => through(pointer, start, 8, MapType::LITERAL | MapType::POINTER_AND_OBJECT),
                13 => item(start, len.max(1), private),
                14 => through(pointer, start, 24, private | MapType::ATTACH),
                _ => item(start, len, MapType::LITERAL | MapType::PARAMETER),
            }
        });
    vec(one, 1..5)
}

fn events() -> impl Strategy<Value = Event> {
    // Only a region has private copies.
    let shared = || {
        let is_shared = |item: &MapItem| !item.kind.has(MapType::PRIVATE);
        items().prop_map(move |items| items.into_iter().filter(is_shared).collect::<Vec<_>>())
    };
    prop_oneof![
        3 => shared().prop_map(Event::Enter),
        4 => shared().prop_map(Event::Exit),
        2 => shared().prop_map(Event::Update),
        3 => items().prop_map(Event::Open),
        4 => (0..4_usize).prop_map(Event::Close),
        1 => (items(), 0..3_usize).prop_map(|(items, count)| Event::Cancel(items, count)),
        1 => spans().prop_map(|(start, len)| Event::Associate(start, len.max(1))),
        1 => spans().prop_map(|(start, _)| Event::Disassociate(start)),
    ]
}

fn refusal(error: MapError) -> Refusal {
    match error {
        MapError::Overlaps { .. } => Refusal::Overlaps,
        MapError::Absent { .. } => Refusal::Absent,
        MapError::NotAssociated { .. } => Refusal::NotAssociated,
        MapError::Held { .. } => Refusal::Held,
    }
}

struct Region {
    items: Vec<MapItem>,
    held: Held,
    plan: Plan,
    privates: Vec<DeviceAddr>,
}

struct Comparison {
    machine: Machine,
    model: Model,
    pool_cap: usize,
    regions: Vec<Region>,
    /// A construct whose steps have run, and that stays uncommitted during the next.
    uncommitted: Plan,
    /// Plans are reused, so that anything left in one shows.
    spare: Plan,
    clock: u8,
}

impl Comparison {
    fn settle(&mut self) {
        self.machine.commit(&mut self.uncommitted);
    }

    /// Makes the call, commits the construct in its way if it must, and runs the steps.
    fn attempt(
        &mut self,
        plan: &mut Plan,
        call: impl Fn(&mut Machine, &mut Plan) -> Answer,
    ) -> Result<(), Refusal> {
        let mut before = self.machine.mappings();
        let mut answer = call(&mut self.machine, plan);
        if answer == BLOCKED {
            assert_eq!(self.machine.mappings(), before);
            self.settle();
            before = self.machine.mappings();
            answer = call(&mut self.machine, plan);
            assert_ne!(answer, BLOCKED, "blocked with nothing in flight");
        }
        if answer != PLANNED {
            assert_eq!(self.machine.mappings(), before);
            assert!(plan.steps().is_empty() && !plan.needs_commit());
        }
        self.machine.run(plan);
        answer.map(drop).map_err(refusal)
    }

    fn enter(&mut self, items: &[MapItem], plan: &mut Plan) -> Option<(Held, Vec<DeviceAddr>)> {
        for item in items {
            if item.kind.has(MapType::POINTER_AND_OBJECT | MapType::ATTACH) {
                let variable = item.range.start().0 / VARIABLE * VARIABLE;
                self.model.host.set_pointer(item.base, offramp_core::HostAddr(variable));
            }
        }
        self.machine.host = self.model.host.clone();
        // A pointer that takes no reference may still translate by an entry that is draining.
        let is_draining = self.machine.mappings().len() > self.model.storage.len();
        let unreferenced = MapType::POINTER_AND_OBJECT | MapType::ATTACH;
        if is_draining && items.iter().any(|i| i.range.is_empty() || i.kind.has(unreferenced)) {
            self.settle();
        }
        let answer = self.attempt(plan, |machine, plan| machine.plan_enter(items, plan));
        let mappings = self.machine.mappings();
        let held = self.model.enter(items, |range| {
            mappings.iter().find(|m| m.range == range).map_or(DeviceAddr(0), |m| m.device)
        });
        assert_eq!(answer.err(), held.as_ref().err().copied());
        let held = held.ok()?;
        let privates = self.check_addresses(items, &held, plan);
        Some((held, privates))
    }

    /// Checks the parameters and returns, and gives the addresses of the private copies.
    fn check_addresses(&mut self, items: &[MapItem], held: &Held, plan: &Plan) -> Vec<DeviceAddr> {
        let (mut parameters, mut returns, mut privates) = (Vec::new(), Vec::new(), Vec::new());
        for (item, &held) in items.iter().zip(held) {
            let word = if item.kind.has(MapType::LITERAL) {
                item.base.0
            } else if item.kind.has(MapType::PRIVATE) {
                let copy = DeviceAddr(plan.parameters()[parameters.len()]);
                self.check_private(item, items, copy);
                privates.push(copy);
                copy.0
            } else {
                self.model.device_base(item, held).map_or(self.model.data_base(item).0, |d| d.0)
            };
            parameters.extend(item.kind.has(MapType::PARAMETER).then_some(word));
            returns.extend(item.kind.has(MapType::RETURN).then_some(word));
        }
        assert_eq!((plan.parameters(), plan.returns()), (&parameters[..], &returns[..]));
        privates
    }

    fn check_private(&mut self, item: &MapItem, items: &[MapItem], copy: DeviceAddr) {
        let original = HostRange::new(item.base, item.range.len()).unwrap();
        let mut expected = self.model.host.bytes(item.base, original.len()).to_vec();
        if item.kind.has(MapType::ATTACH)
            && let Some(value) = self.model.device_base(item, None)
        {
            expected[..8].copy_from_slice(&value.0.to_ne_bytes());
        }
        let has_captures = items.iter().any(|other| {
            other.kind == MapType::LITERAL | MapType::POINTER_AND_OBJECT
                && original.contains(other.base)
        });
        let actual = self.machine.device.bytes(copy, original.len());
        if item.kind.has(MapType::TO | MapType::ATTACH) && !has_captures {
            assert_eq!(actual, expected);
        }
    }

    fn close(&mut self, index: usize) {
        let Region { items, held, mut plan, .. } = self.regions.remove(index);
        if plan.holds_anything() {
            let end = |m: &mut Machine, plan: &mut Plan| m.plan_exit(&items, Ending::Region, plan);
            assert_eq!(self.attempt(&mut plan, end), Ok(()));
        }
        self.model.exit(&items, &held);
        self.machine.commit(&mut plan);
        self.spare = plan;
    }

    fn apply(&mut self, event: Event, narrate: bool) {
        let mut plan = std::mem::take(&mut self.spare);
        plan.narrate = narrate;
        match event {
            Event::Enter(items) => drop(self.enter(&items, &mut plan)),
            Event::Exit(items) => {
                let answer = self
                    .attempt(&mut plan, |m, plan| m.plan_exit(&items, Ending::Standalone, plan));
                let items = self.model.pieces(&items);
                let held = self.model.find(&items);
                assert_eq!(answer, held.map(|held| self.model.exit(&items, &held)));
            }
            Event::Update(items) => {
                let answer = self.attempt(&mut plan, |m, plan| m.plan_update(&items, plan));
                assert_eq!(answer, self.model.update(&items));
            }
            Event::Open(items) => {
                if let Some((held, privates)) = self.enter(&items, &mut plan) {
                    self.machine.commit(&mut plan);
                    let plan = std::mem::take(&mut plan);
                    self.regions.push(Region { items, held, plan, privates });
                }
            }
            Event::Close(_) if self.regions.is_empty() => {}
            Event::Close(index) => self.close(index % self.regions.len()),
            Event::Cancel(items, count) => {
                let before = self.machine.mappings();
                if self.machine.reserve(&items, &mut plan) == PLANNED {
                    self.machine.supply(&mut plan, count);
                    self.machine.cancel(&mut plan);
                }
                assert_eq!(self.machine.mappings(), before);
            }
            Event::Associate(start, len) => {
                self.settle();
                let (range, device) = (range(start, len), PROGRAM_MEMORY.plus(start));
                let answer = self.machine.table.associate(range, device, Owner::Program, Label(0));
                assert_eq!(answer.map_err(refusal), self.model.associate(range, device));
            }
            Event::Disassociate(start) => {
                let answer =
                    self.attempt(&mut Plan::default(), |m, _| m.table.disassociate(host(start)));
                assert_eq!(answer, self.model.disassociate(host(start)));
            }
        }
        self.settle();
        self.machine.free_surplus(&mut plan);
        self.spare = std::mem::replace(&mut self.uncommitted, plan);
    }

    fn check_contents(&mut self) {
        let all = self.machine.table.mappings().map(|m| (m.range, m.device, m.counts, m.owner));
        let is_draining = |counts, owner| (counts, owner) == (Counts::default(), Owner::Construct);
        let actual: Vec<_> = all
            .filter(|&(.., counts, owner)| {
                !(self.uncommitted.needs_commit() && is_draining(counts, owner))
            })
            .collect();
        let expected = self.model.storage.iter().map(|s| (s.range, s.device, s.counts, s.owner));
        assert_eq!(actual, expected.collect::<Vec<_>>());
        assert_eq!(self.machine.host, self.model.host);
        for storage in &self.model.storage {
            let actual = self.machine.device.bytes(storage.device, storage.range.len());
            let known = storage.bytes.iter().zip(&*actual).map(|(byte, &any)| byte.unwrap_or(any));
            assert_eq!(*actual, known.collect::<Vec<u8>>(), "in {}", storage.range);
        }
    }

    /// Every copy has a block of its own, and the rest are in the pool.
    fn check_blocks(&self) {
        let mut pooled = self.machine.device.blocks();
        let mappings = self.machine.table.mappings().filter(|m| m.owner == Owner::Construct);
        let privates = self.regions.iter().flat_map(|region| region.privates.iter().copied());
        for copy in mappings.map(|mapping| mapping.device).chain(privates) {
            assert!(pooled.remove(&self.machine.device.block_of(copy)).is_some(), "{copy}");
        }
        assert!(pooled.values().sum::<usize>() <= self.pool_cap);
    }

    /// Writes new values on both sides, so that any missing or needless copy shows.
    fn compute(&mut self) {
        self.clock += 2;
        for (offset, byte) in self.model.host.0.iter_mut().enumerate() {
            *byte = (offset as u8).wrapping_add(self.clock);
        }
        self.machine.host = self.model.host.clone();
        for storage in &mut self.model.storage {
            let range = storage.range;
            let actual = self.machine.device.bytes(storage.device, range.len());
            for (at, byte) in storage.plain(range) {
                let value = (at.0 as u8).wrapping_add(self.clock + 1);
                (*byte, actual[at.0 - range.start().0]) = (Some(value), value);
            }
        }
    }

    /// Ends everything, after which the table must have handed back every block.
    fn check_nothing_leaks(mut self) {
        while !self.regions.is_empty() {
            self.close(0);
        }
        self.settle();
        self.check_contents();
        for mapping in self.machine.mappings() {
            let delete = MapItem { range: mapping.range, ..item(0, 0, MapType::DELETE) };
            for _ in 0..=mapping.counts.hold {
                self.machine.exit(&[delete, MapItem { kind: MapType::HOLD, ..delete }]);
            }
        }
        self.machine.trim();
        assert_eq!(self.machine.device.blocks(), [].into());
    }
}

proptest! {
    #![proptest_config(repeatable(400))]

    #[test]
    fn the_table_agrees_with_the_model(
        sharing in select(vec![Sharing::Copies, Sharing::Copies, Sharing::Unified]),
        pool_cap in select(vec![0, 200, 1 << 20]),
        program in vec((events(), any::<bool>()), 1..40),
    ) {
        const { assert!((VARIABLES + 1) * VARIABLE <= HOST_LEN) };
        let machine = Machine { sharing, ..Machine::new(pool_cap) };
        let mut comparison = Comparison {
            model: Model::new(machine.host.clone(), sharing),
            machine,
            pool_cap,
            regions: Vec::new(),
            uncommitted: Plan::default(),
            spare: Plan::default(),
            clock: 0,
        };
        for (event, narrate) in program {
            comparison.apply(event, narrate);
            comparison.check_contents();
            comparison.check_blocks();
            comparison.compute();
        }
        comparison.check_nothing_leaks();
    }
}
