//! OpenMP's mapping rules, byte by byte, with no plans, claims, hints or pool.

use std::collections::{BTreeMap, BTreeSet};

use offramp_core::mapping::{Counts, MapItem, MapType, Owner, Sharing};
use offramp_core::{DeviceAddr, HostAddr, HostRange};

use crate::machine::HostMemory;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Overlaps,
    Absent,
    NotAssociated,
    Held,
}

/// The device's copy of one range.
#[derive(Clone, Debug)]
pub struct Storage {
    serial: usize,
    base: HostAddr,
    pub range: HostRange,
    pub device: DeviceAddr,
    pub counts: Counts,
    pub owner: Owner,
    /// `None` until something writes the byte.
    pub bytes: Vec<Option<u8>>,
    /// The length and value of each attached pointer.
    attached: BTreeMap<HostAddr, (usize, DeviceAddr)>,
}

impl Storage {
    fn overlaps(&self, range: HostRange) -> bool {
        !self.range.intersection(range).is_empty()
    }

    fn translate(&self, address: HostAddr) -> DeviceAddr {
        self.device.plus(address.0.wrapping_sub(self.range.start().0))
    }

    fn count(&mut self, is_hold: bool) -> &mut u64 {
        if is_hold { &mut self.counts.hold } else { &mut self.counts.dynamic }
    }

    fn is_ending(&self) -> bool {
        self.owner == Owner::Construct && self.counts == Counts::default()
    }

    /// The bytes of `range` that a copy moves, each with its host address.
    pub fn plain(&mut self, range: HostRange) -> impl Iterator<Item = (HostAddr, &mut Option<u8>)> {
        let attached = &self.attached;
        let is_attached =
            |at: HostAddr| attached.iter().any(|(&p, &(len, _))| p <= at && at < p.plus(len));
        let all = (self.range.start().0..).map(HostAddr).zip(&mut self.bytes);
        all.filter(move |&(at, _)| range.contains(at) && !is_attached(at))
    }

    fn upload(&mut self, range: HostRange, host: &mut HostMemory) {
        self.plain(range).for_each(|(at, byte)| *byte = Some(host.bytes(at, 1)[0]));
    }

    fn download(&mut self, range: HostRange, host: &mut HostMemory) {
        self.plain(range).for_each(|(at, byte)| host.bytes(at, 1)[0] = byte.unwrap());
    }
}

/// For each item, the serial number of the storage that it refers to.
pub type Held = Vec<Option<usize>>;

#[derive(Clone, Debug)]
pub struct Model {
    pub host: HostMemory,
    /// In order of address.
    pub storage: Vec<Storage>,
    sharing: Sharing,
    next_serial: usize,
}

fn is_storage(item: &MapItem) -> bool {
    !item.kind.has(MapType::LITERAL | MapType::PRIVATE | MapType::ATTACH)
}

impl Model {
    pub fn new(host: HostMemory, sharing: Sharing) -> Self {
        Self { host, storage: Vec::new(), sharing, next_serial: 0 }
    }

    fn add(&mut self, range: HostRange, base: HostAddr, owner: Owner) {
        self.storage.push(Storage {
            serial: self.next_serial,
            base,
            range,
            device: DeviceAddr(0),
            counts: Counts::default(),
            owner,
            bytes: vec![None; range.len()],
            attached: BTreeMap::new(),
        });
        self.next_serial += 1;
        self.storage.sort_by_key(|storage| storage.range.start());
    }

    fn covering(&self, range: HostRange) -> Option<&Storage> {
        self.storage.iter().find(|storage| storage.range.covers(range))
    }

    fn numbered(&mut self, serial: Option<usize>) -> Option<&mut Storage> {
        self.storage.iter_mut().find(|storage| Some(storage.serial) == serial)
    }

    /// The storage that holds `pointer`, or a neighbour whose base reaches it.
    fn matching(&self, pointer: HostAddr) -> Option<&Storage> {
        let after = self.storage.iter().find(|storage| pointer < storage.range.start());
        let before = self.storage.iter().rfind(|storage| storage.range.end() <= pointer);
        (self.covering(HostRange::at(pointer)))
            .or(after.filter(|storage| storage.base <= pointer))
            .or(before.filter(|storage| pointer <= storage.base))
    }

    fn pointee(&self, item: &MapItem, held: Option<usize>) -> Option<&Storage> {
        let held = self.storage.iter().find(|storage| Some(storage.serial) == held);
        held.or_else(|| self.matching(item.range.start()))
    }

    pub fn data_base(&self, item: &MapItem) -> HostAddr {
        if item.kind.has(MapType::LITERAL) {
            item.range.start()
        } else if item.kind.has(MapType::POINTER_AND_OBJECT | MapType::ATTACH) {
            self.host.pointer(item.base)
        } else {
            item.base
        }
    }

    pub fn device_base(&self, item: &MapItem, held: Option<usize>) -> Option<DeviceAddr> {
        let stays_on_host = held.is_none() && is_storage(item) && !item.range.is_empty();
        let pointee = self.pointee(item, held).filter(|_| !stays_on_host);
        pointee.map(|storage| storage.translate(self.data_base(item)))
    }

    fn must_be_present(&self, item: &MapItem) -> bool {
        item.kind.has(MapType::PRESENT) && self.sharing == Sharing::Copies
    }

    /// Finds or makes the item's storage, and gives an address inside it.
    fn place(&mut self, item: &MapItem, first_new: usize) -> Result<Option<HostAddr>, Refusal> {
        if self.covering(item.range).is_some() {
            return Ok(Some(item.range.start()));
        }
        let met: Vec<&Storage> = self.storage.iter().filter(|s| s.overlaps(item.range)).collect();
        if let Some(old) = met.iter().find(|storage| storage.serial < first_new) {
            let is_implicit = item.kind.has(MapType::IMPLICIT);
            return if is_implicit { Ok(Some(old.range.start())) } else { Err(Refusal::Overlaps) };
        }
        let needs_copy = self.sharing == Sharing::Copies || item.kind.has(MapType::CLOSE);
        if needs_copy && item.kind.has(MapType::PRESENT) {
            return Err(Refusal::Absent);
        }
        if !needs_copy && met.is_empty() {
            return Ok(None);
        }
        let hull = met.iter().fold(item.range, |hull, storage| hull.hull(storage.range));
        let base = met.first().map_or(self.data_base(item), |storage| storage.base);
        self.storage.retain(|storage| !storage.overlaps(hull));
        self.add(hull, base, Owner::Construct);
        Ok(Some(item.range.start()))
    }

    /// `device_of` says where the table put a new range, which is the table's choice.
    pub fn enter(
        &mut self,
        items: &[MapItem],
        device_of: impl Fn(HostRange) -> DeviceAddr,
    ) -> Result<Held, Refusal> {
        let mut next = self.clone();
        let held = next.reference(items)?;
        let first_new = std::mem::replace(self, next).next_serial;
        for storage in self.storage.iter_mut().filter(|storage| storage.serial >= first_new) {
            storage.device = device_of(storage.range);
        }
        self.attach_and_upload(items, &held, first_new);
        Ok(held)
    }

    fn reference(&mut self, items: &[MapItem]) -> Result<Held, Refusal> {
        let first_new = self.next_serial;
        let mut inside: Vec<Option<HostAddr>> = Vec::new();
        for item in items {
            inside.push(match (is_storage(item), item.range.is_empty()) {
                (true, false) => self.place(item, first_new)?,
                (true, true) => Some(item.range.start()),
                (false, _) => None,
            });
        }
        let mut held = Held::new();
        let mut counted: BTreeSet<(usize, bool)> = BTreeSet::new();
        for (item, inside) in items.iter().zip(inside) {
            if inside.is_some_and(|at| self.matching(at).is_none()) && self.must_be_present(item) {
                return Err(Refusal::Absent);
            }
            let serial = inside.and_then(|at| self.covering(HostRange::at(at))).map(|s| s.serial);
            counted.extend(serial.map(|serial| (serial, item.kind.has(MapType::HOLD))));
            held.push(serial);
        }
        for (serial, is_hold) in counted {
            *self.numbered(Some(serial)).unwrap().count(is_hold) += 1;
        }
        Ok(held)
    }

    /// The pointer or descriptor that the item makes the construct write, if any.
    fn to_write(&self, item: &MapItem, held: Option<usize>, first_new: usize) -> Option<HostRange> {
        let is_attach = item.kind.has(MapType::ATTACH);
        if !(is_attach || item.kind.has(MapType::POINTER_AND_OBJECT))
            || item.kind.has(MapType::PRIVATE)
        {
            return None;
        }
        let pointer =
            HostRange::new(item.base, if is_attach { item.range.len() } else { 8 }).ok()?;
        let holder = self.covering(pointer)?;
        let pointee = self.pointee(item, held);
        let either_is_new = pointee.into_iter().chain([holder]).any(|s| s.serial >= first_new);
        let is_due = if is_attach {
            pointee.is_some() && (either_is_new || item.kind.has(MapType::ALWAYS))
        } else {
            let attached = holder.attached.get(&item.base).map(|&(_, value)| value);
            either_is_new || attached != self.device_base(item, held)
        };
        is_due.then_some(pointer)
    }

    fn attach_and_upload(&mut self, items: &[MapItem], held: &Held, first_new: usize) {
        let writes: Vec<(HostRange, Option<DeviceAddr>, HostAddr)> = (items.iter().zip(held))
            .filter_map(|(item, &held)| {
                let pointer = self.to_write(item, held, first_new)?;
                Some((pointer, self.device_base(item, held), self.data_base(item)))
            })
            .collect();
        for storage in &mut self.storage {
            let range = storage.range;
            let writes = writes.iter().filter(|(pointer, ..)| range.covers(*pointer));
            for &(pointer, value, _) in writes.clone() {
                match value {
                    Some(value) => storage.attached.insert(pointer.start(), (pointer.len(), value)),
                    None => storage.attached.remove(&pointer.start()),
                };
            }
            for (item, &held) in items.iter().zip(held) {
                let is_due = storage.serial >= first_new || item.kind.has(MapType::ALWAYS);
                if held == Some(storage.serial) && item.kind.has(MapType::TO) && is_due {
                    storage.upload(item.range, &mut self.host);
                }
            }
            for &(pointer, value, host_value) in writes {
                let mut bytes = self.host.bytes(pointer.start(), pointer.len()).to_vec();
                bytes[..8].copy_from_slice(&value.map_or(host_value.0, |v| v.0).to_ne_bytes());
                let target = &mut storage.bytes[pointer.start().0 - range.start().0..];
                target.iter_mut().zip(bytes).for_each(|(target, byte)| *target = Some(byte));
            }
        }
    }

    /// A standalone exit's items, with one for each piece of storage that the program named.
    pub fn pieces(&self, items: &[MapItem]) -> Vec<MapItem> {
        let mut pieces: Vec<MapItem> = Vec::new();
        for (index, item) in items.iter().enumerate() {
            pieces.push(*item);
            let mut later = items[index + 1..].iter().filter(|later| is_storage(later));
            let is_hull = !item.kind.has(MapType::FROM)
                && later.any(|later| !later.range.is_empty() && item.range.covers(later.range));
            if !is_hull && !item.kind.has(MapType::IMPLICIT) {
                let met = self.storage.iter().filter(|storage| storage.overlaps(item.range));
                let ranges = met.skip(1).map(|storage| storage.range.intersection(item.range));
                pieces.extend(ranges.map(|range| MapItem { range, ..*item }));
            }
        }
        pieces
    }

    /// The storage that a standalone exit's items refer to.
    pub fn find(&self, items: &[MapItem]) -> Result<Held, Refusal> {
        let find = |item: &MapItem| match self.covering(item.range) {
            _ if !is_storage(item) => Ok(None),
            Some(storage) => Ok(Some(storage.serial)),
            None if self.must_be_present(item) => Err(Refusal::Absent),
            None => Ok(self.storage.iter().find(|s| s.overlaps(item.range)).map(|s| s.serial)),
        };
        items.iter().map(find).collect()
    }

    pub fn exit(&mut self, items: &[MapItem], held: &Held) {
        for storage in &mut self.storage {
            let serial = Some(storage.serial);
            let own = items.iter().zip(held).filter(|&(_, &held)| held == serial).map(|own| own.0);
            for is_hold in [false, true] {
                let mut movers = own.clone().filter(|item| item.kind.has(MapType::HOLD) == is_hold);
                let count = storage.count(is_hold);
                if !is_hold && movers.clone().any(|item| item.kind.has(MapType::DELETE)) {
                    *count = 0;
                } else if movers.next().is_some() {
                    *count = count.saturating_sub(1);
                }
            }
            for item in own.filter(|item| item.kind.has(MapType::FROM)) {
                if storage.is_ending() || item.kind.has(MapType::ALWAYS) {
                    storage.download(item.range, &mut self.host);
                }
            }
        }
        self.storage.retain(|storage| !storage.is_ending());
    }

    pub fn update(&mut self, items: &[MapItem]) -> Result<(), Refusal> {
        self.find(items)?;
        for item in items.iter().filter(|item| is_storage(item)) {
            for storage in &mut self.storage {
                if item.kind.has(MapType::TO) {
                    storage.upload(item.range, &mut self.host);
                }
                if item.kind.has(MapType::FROM) {
                    storage.download(item.range, &mut self.host);
                }
            }
        }
        Ok(())
    }

    pub fn associate(&mut self, range: HostRange, device: DeviceAddr) -> Result<(), Refusal> {
        if let Some(met) = self.storage.iter().find(|storage| storage.overlaps(range)) {
            let is_repeat = met.range.covers(range) && met.device == device;
            return if is_repeat { Ok(()) } else { Err(Refusal::Overlaps) };
        }
        self.add(range, range.start(), Owner::Program);
        self.numbered(Some(self.next_serial - 1)).unwrap().device = device;
        Ok(())
    }

    pub fn disassociate(&mut self, start: HostAddr) -> Result<(), Refusal> {
        let is_named = |s: &Storage| s.owner == Owner::Program && s.range.start() == start;
        let index = self.storage.iter().position(is_named).ok_or(Refusal::NotAssociated)?;
        if self.storage[index].counts.hold > 0 {
            return Err(Refusal::Held);
        }
        self.storage.remove(index);
        Ok(())
    }
}
