//! What the items that a user-defined mapper gives take over from the item that it was called for.
//!
//! `map(always, tofrom: s)`, with a mapper for `s` and `s.data[0:n]`, becomes three items: the span of
//! `s`'s members and its data, both with `always`, and an empty one that gives the kernel `s`'s address.

use alloc::vec::Vec;

use super::item::{Label, MapItem, MapType};
use crate::HostRange;

/// The bits by which an item gives an address to the kernel or to the program.
fn yields_address() -> MapType {
    MapType::PARAMETER | MapType::RETURN
}

/// Appends what stands for `whole`. `mapper` appends the components of the item that it is given.
pub fn expand_mapper(
    whole: &MapItem,
    items: &mut Vec<MapItem>,
    mapper: impl FnOnce(&MapItem, &mut Vec<MapItem>),
) {
    if whole.kind.has(MapType::PRIVATE | MapType::LITERAL | MapType::ATTACH) {
        return items.push(*whole);
    }

    let first: usize = items.len();
    mapper(&MapItem { kind: whole.kind.without(yields_address()), ..*whole }, items);
    inherit(whole, &mut items[first..]);

    if whole.kind.has(yields_address()) {
        items.push(address_item(whole, items.get(first)));
    }
}

/// A compiler's mapper passes on the map type, but not the modifiers.
fn inherit(whole: &MapItem, components: &mut [MapItem]) {
    let modifiers = MapType::ALWAYS | MapType::DELETE | MapType::HOLD | MapType::CLOSE;
    let mut inherited = MapType(whole.kind.0 & modifiers.0);
    if whole.kind.has(MapType::IMPLICIT) {
        inherited = inherited | MapType::IMPLICIT | MapType::ONE_PIECE;
    }

    // flang marks each element as a parameter, though the kernel takes only the whole. It does not
    // name the components.
    let is_flangs: bool = components.iter().any(|item| item.kind.has(MapType::PARAMETER));
    for item in &mut *components {
        item.kind = item.kind.without(yields_address()) | inherited;
        if is_flangs || item.label == Label::default() {
            item.label = whole.label;
        }
    }

    if let Some(item) = components.first_mut() {
        item.kind = item.kind | MapType(whole.kind.0 & MapType::PRESENT.0);
    }
}

/// The item that copies nothing, and gives the address of `whole` on the device.
fn address_item(whole: &MapItem, first_component: Option<&MapItem>) -> MapItem {
    // The first component spans the members. If only some were mapped, their copy is the variable's.
    let span = first_component.map(|item| item.range);
    let span = span.filter(|&span| whole.kind.has(MapType::IMPLICIT) && whole.range.covers(span));
    let kept = yields_address()
        | MapType::POINTER_AND_OBJECT
        | MapType::HOLD
        | MapType::NULL_IF_ABSENT
        | MapType::IMPLICIT;
    MapItem {
        range: span.unwrap_or(HostRange::at(whole.range.start())),
        kind: MapType(whole.kind.0 & kept.0),
        ..*whole
    }
}
