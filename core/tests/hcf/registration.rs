use std::sync::Arc;

use offramp_core::hcf::{HcfImage, Object, ObjectId};
use offramp_core::registry::{IdConflict, ObjectRegistry, Provider, Unit};

fn unit(id: u64, exports: &[&str], imports: &[&str]) -> Arc<Unit> {
    let names = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
    let (exports, imports) = (names(exports), names(imports));
    let image =
        HcfImage { format: HcfImage::BITCODE.into(), exports, imports, ..HcfImage::default() };
    let object = Object { id: ObjectId(id), images: vec![image], ..Object::default() };
    Unit::parse(&object.write().unwrap()).unwrap()
}

fn ids(providers: &[Provider]) -> Vec<u64> {
    providers.iter().map(|provider| provider.unit.object.id.0).collect()
}

#[test]
fn the_same_bytes_twice_are_harmless_and_other_bytes_are_refused() {
    let mut registry = ObjectRegistry::default();
    let first = registry.register(&unit(7, &["f"], &[])).unwrap();
    assert_eq!(registry.register(&unit(7, &["f"], &[])), Ok(first));
    assert_eq!(registry.register(&unit(7, &["g"], &[])), Err(IdConflict(ObjectId(7))));
    assert!(registry.providers_of("g").is_empty());
    registry.unregister(ObjectId(7));
    assert_eq!(ids(registry.providers_of("f")), [7]);
    registry.unregister(ObjectId(7));
    registry.unregister(ObjectId(7));
    assert!(registry.object(ObjectId(7)).is_none());
    assert_ne!(registry.register(&unit(7, &["g"], &[])).unwrap(), first);
}

#[test]
fn providers_keep_the_order_of_registration_and_leave_with_their_objects() {
    let mut registry = ObjectRegistry::default();
    for id in [9, 2, 5] {
        registry.register(&unit(id, &["f"], &[])).unwrap();
    }
    assert_eq!(ids(registry.providers_of("f")), [9, 2, 5]);
    registry.unregister(ObjectId(9));
    registry.register(&unit(9, &["f"], &[])).unwrap();
    assert_eq!(ids(registry.providers_of("f")), [2, 5, 9]);
}

#[test]
fn imports_are_followed_through_chains_and_cycles() {
    let mut registry = ObjectRegistry::default();
    let importer = unit(1, &["top"], &["middle", "absent"]);
    for unit in [
        &unit(4, &["bottom"], &["middle", "top"]),
        &unit(3, &["unused"], &[]),
        &importer,
        &unit(2, &["middle"], &["bottom"]),
        &unit(5, &["middle"], &["unused"]),
    ] {
        registry.register(unit).unwrap();
    }
    assert_eq!(ids(&registry.providers_for(&importer.object.images[0])), [4, 2]);
    registry.unregister(ObjectId(2));
    assert_eq!(ids(&registry.providers_for(&importer.object.images[0])), [3, 5]);
}
