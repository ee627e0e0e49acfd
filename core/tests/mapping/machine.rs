//! A table with simulated host and device memories, which runs its plans.

use std::collections::BTreeMap;

use offramp_core::mapping::{
    BLOCK_ALIGNMENT, Ending, Label, MapError, MapItem, MapType, Mapping, Plan, Progress, Sharing,
    Step, Table,
};
use offramp_core::{DeviceAddr, HostAddr, HostRange};

pub const HOST_START: usize = 0x10_0000;
pub const HOST_LEN: usize = 320;
/// Device memory that the program owns, as large as the host's.
pub const PROGRAM_MEMORY: DeviceAddr = DeviceAddr(0x4000_0000);
pub const PLANNED: Answer = Ok(Progress::Planned);
pub const BLOCKED: Answer = Ok(Progress::Blocked);

pub type Answer = Result<Progress, MapError>;

pub fn host(offset: usize) -> HostAddr {
    HostAddr(HOST_START + offset)
}

pub fn range(offset: usize, len: usize) -> HostRange {
    HostRange::new(host(offset), len).unwrap()
}

/// An item that is its own base.
pub fn item(offset: usize, len: usize, kind: MapType) -> MapItem {
    MapItem { base: host(offset), range: range(offset, len), kind, label: Label(0) }
}

/// An item whose base is the pointer stored at `pointer`.
pub fn through(pointer: usize, offset: usize, len: usize, kind: MapType) -> MapItem {
    MapItem { base: host(pointer), ..item(offset, len, kind) }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostMemory(pub Vec<u8>);

impl HostMemory {
    pub fn bytes(&mut self, address: HostAddr, len: usize) -> &mut [u8] {
        &mut self.0[address.0 - HOST_START..][..len]
    }

    pub fn pointer(&self, address: HostAddr) -> HostAddr {
        HostAddr(usize::from_ne_bytes(*self.0[address.0 - HOST_START..].first_chunk().unwrap()))
    }

    pub fn set_pointer(&mut self, address: HostAddr, value: HostAddr) {
        self.bytes(address, 8).copy_from_slice(&value.0.to_ne_bytes());
    }
}

/// Any access that is not inside one allocation panics.
pub struct DeviceMemory {
    allocations: BTreeMap<DeviceAddr, Vec<u8>>,
    next: DeviceAddr,
}

impl DeviceMemory {
    /// Addresses are never reused, and are aligned no better than is promised.
    fn allocate(&mut self, size: usize) -> DeviceAddr {
        let address = self.next;
        self.next = address.plus(size.next_multiple_of(BLOCK_ALIGNMENT) + BLOCK_ALIGNMENT);
        self.allocations.insert(address, vec![0xEE; size]);
        address
    }

    /// The blocks that the table was given and has not handed back, with their sizes.
    pub fn blocks(&self) -> BTreeMap<DeviceAddr, usize> {
        let supplied = self.allocations.iter().filter(|&(&start, _)| start != PROGRAM_MEMORY);
        supplied.map(|(&start, bytes)| (start, bytes.len())).collect()
    }

    pub fn block_of(&self, address: DeviceAddr) -> DeviceAddr {
        *self.allocations.range(..=address).next_back().expect("an address on the device").0
    }

    pub fn bytes(&mut self, address: DeviceAddr, len: usize) -> &mut [u8] {
        let start = self.block_of(address);
        &mut self.allocations.get_mut(&start).unwrap()[address.0 - start.0..][..len]
    }

    pub fn pointer(&mut self, address: DeviceAddr) -> DeviceAddr {
        DeviceAddr(usize::from_ne_bytes(self.bytes(address, 8).try_into().unwrap()))
    }
}

pub struct Machine {
    pub table: Table,
    pub sharing: Sharing,
    pub host: HostMemory,
    pub device: DeviceMemory,
}

impl Machine {
    pub fn new(pool_cap: usize) -> Self {
        Self {
            table: Table::new(pool_cap),
            sharing: Sharing::Copies,
            host: HostMemory((0..HOST_LEN).map(|offset| (offset % 199) as u8).collect()),
            device: DeviceMemory {
                allocations: BTreeMap::from([(PROGRAM_MEMORY, vec![0; HOST_LEN])]),
                next: DeviceAddr(0x7000_0040),
            },
        }
    }

    pub fn mappings(&self) -> Vec<Mapping> {
        self.table.mappings().collect()
    }

    /// The device address of the mapped byte at `offset`.
    pub fn translate(&self, offset: usize) -> DeviceAddr {
        let mapping = self.table.mappings().find(|m| m.range.contains(host(offset))).unwrap();
        mapping.device.plus(host(offset).0 - mapping.range.start().0)
    }

    /// The value of the device's copy of the pointer at `offset`.
    pub fn device_pointer(&mut self, offset: usize) -> DeviceAddr {
        self.device.pointer(self.translate(offset))
    }

    pub fn reserve(&mut self, items: &[MapItem], plan: &mut Plan) -> Answer {
        self.table.reserve(items, self.sharing, &|at| self.host.pointer(at), plan)
    }

    /// Allocates up to `count` of the blocks that the plan lacks.
    pub fn supply(&mut self, plan: &mut Plan, count: usize) {
        for (size, address) in plan.shortfall().take(count) {
            *address = Some(self.device.allocate(size));
        }
    }

    pub fn fill(&mut self, items: &[MapItem], plan: &mut Plan) {
        self.supply(plan, usize::MAX);
        self.table.fill(items, &|at| self.host.pointer(at), plan);
    }

    pub fn plan_enter(&mut self, items: &[MapItem], plan: &mut Plan) -> Answer {
        let answer = self.reserve(items, plan);
        if answer == PLANNED {
            self.fill(items, plan);
        }
        answer
    }

    pub fn plan_exit(&mut self, items: &[MapItem], ending: Ending, plan: &mut Plan) -> Answer {
        self.table.exit(items, self.sharing, ending, plan)
    }

    pub fn plan_update(&mut self, items: &[MapItem], plan: &mut Plan) -> Answer {
        self.table.update(items, self.sharing, plan)
    }

    pub fn run(&mut self, plan: &Plan) {
        for &step in plan.steps() {
            match step {
                Step::Upload { host, device, len, .. } => {
                    self.device.bytes(device, len).copy_from_slice(self.host.bytes(host, len));
                }
                Step::Download { host, device, len, .. } => {
                    self.host.bytes(host, len).copy_from_slice(self.device.bytes(device, len));
                }
                Step::Point { device, value, .. } => {
                    self.device.bytes(device, 8).copy_from_slice(&value.0.to_ne_bytes());
                }
            }
        }
    }

    /// Skips the table when the plan says that it may, as a runtime does.
    pub fn commit(&mut self, plan: &mut Plan) {
        if plan.needs_commit() {
            self.table.commit(plan);
        }
        self.free_surplus(plan);
    }

    pub fn finish(&mut self, plan: &mut Plan) {
        self.run(plan);
        self.commit(plan);
    }

    pub fn cancel(&mut self, plan: &mut Plan) {
        self.table.cancel(plan);
        self.free_surplus(plan);
    }

    pub fn trim(&mut self) {
        let mut plan = Plan::default();
        self.table.trim(&mut plan);
        self.free_surplus(&mut plan);
    }

    pub fn free_surplus(&mut self, plan: &mut Plan) {
        while let Some(block) = plan.take_surplus() {
            let freed = self.device.allocations.remove(&block.address);
            assert_eq!(freed.map(|bytes| bytes.len()), Some(block.size), "freeing {block:?}");
        }
    }

    /// A whole `target enter data`, or the start of a region.
    #[track_caller]
    pub fn enter(&mut self, items: &[MapItem]) -> Plan {
        let mut plan = Plan::default();
        assert_eq!(self.plan_enter(items, &mut plan), PLANNED);
        self.finish(&mut plan);
        plan
    }

    /// A whole `target exit data`.
    #[track_caller]
    pub fn exit(&mut self, items: &[MapItem]) {
        let mut plan = Plan::default();
        assert_eq!(self.plan_exit(items, Ending::Standalone, &mut plan), PLANNED);
        self.finish(&mut plan);
    }
}
