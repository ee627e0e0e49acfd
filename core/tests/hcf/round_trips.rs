use offramp_core::hcf::{
    self, Document, HcfImage, HcfKernel, Node, Object, ObjectId, Parameter, ParameterKind,
};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::common::repeatable;

const NAME: &str = "[a-c_$.é0-9-]{0,6}";

fn tree(text: &'static str) -> impl Strategy<Value = Node> {
    let pairs = move || vec((text, text), 0..3);
    let leaf = (text, pairs()).prop_map(|(name, pairs)| Node { name, pairs, children: vec![] });
    let nested = leaf.prop_recursive(4, 24, 3, move |inner| {
        (text, pairs(), vec(inner, 0..3)).prop_map(|(name, pairs, children)| Node {
            name,
            pairs,
            children,
        })
    });
    nested.prop_map(|root| Node { name: String::new(), ..root })
}

fn parameter() -> impl Strategy<Value = Parameter> {
    use ParameterKind::*;
    let kinds = select(vec![Pointer, Integer, FloatingPoint, Other]);
    (0..2_u32, 0..200_u32, 1..32_u32, kinds, vec(NAME, 0..3)).prop_map(
        |(original_index, offset, size, kind, annotations)| {
            let size = if kind == Pointer { 8 } else { size };
            Parameter { original_index, offset, size, kind, annotations }
        },
    )
}

fn object() -> impl Strategy<Value = Object> {
    let image = (NAME, NAME, vec(NAME, 0..3), vec(NAME, 0..3), vec(any::<u8>(), 0..40));
    let sizes = prop_oneof![Just(vec![]), vec(232..300_u32, 2..12)];
    let options = vec((NAME, NAME), 0..3);
    let kernel = (any::<Index>(), vec(parameter(), 0..13), sizes, vec(NAME, 0..3), options);
    (any::<u64>(), NAME, btree_map(NAME, image, 1..3), btree_map(NAME, kernel, 0..4)).prop_map(
        |(id, generator, images, kernels)| {
            let images: Vec<HcfImage> = (images.into_iter())
                .map(|(name, (format, variant, exports, imports, bytes))| HcfImage {
                    name,
                    format,
                    variant,
                    exports,
                    imports,
                    bytes,
                })
                .collect();
            let kernels = (kernels.into_iter())
                .map(|(name, (image, parameters, host_sizes, flags, options))| {
                    let images = vec![image.get(&images).name.clone()];
                    HcfKernel { name, images, parameters, host_sizes, flags, options }
                })
                .collect();
            Object { id: ObjectId(id), generator, images, kernels, malformed: vec![] }
        },
    )
}

proptest! {
    #![proptest_config(repeatable(128))]

    #[test]
    fn trees_round_trip(root in tree(NAME), appendix in vec(any::<u8>(), 0..40)) {
        let document = Document { root, appendix };
        prop_assert_eq!(Document::parse(&document.write().unwrap()).unwrap(), document);
    }

    #[test]
    fn awkward_text_is_refused_or_round_trips(root in tree(r"(a|a|a|a|a|=| |\n|\r|\{\.|\}\.|\x{feff}){0,2}")) {
        let document = Document { root, appendix: vec![] };
        if let Ok(bytes) = document.write() {
            prop_assert_eq!(Document::parse(&bytes).unwrap(), document);
        }
    }

    #[test]
    fn objects_round_trip_and_are_found_again(object in object(), around in vec(any::<u8>(), 0..40)) {
        let bytes = object.write().unwrap();
        prop_assert_eq!(Object::parse(&bytes).unwrap(), object);
        let data = [&around[..], &bytes, &around].concat();
        prop_assert_eq!(hcf::embedded(&data), [hcf::Embedded { offset: around.len(), bytes: Ok(&bytes) }]);
    }

    #[test]
    fn what_survives_damage_can_be_written_again(object in object(), hits in vec((any::<Index>(), 0x20..0x7f_u8), 1..4)) {
        let mut bytes = object.write().unwrap();
        for (place, byte) in hits {
            *place.get_mut(&mut bytes) = byte;
        }
        prop_assert!(hcf::embedded(&bytes).len() <= 1);
        if let Ok(damaged) = Object::parse(&bytes) && let Ok(again) = damaged.write() {
            prop_assert_eq!(Object::parse(&again).unwrap().kernels, damaged.kernels);
        }
    }
}
