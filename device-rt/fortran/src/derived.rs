//! Derived types: flang's description of one, and initialising, copying and destroying its objects.

use core::{ptr, slice};

use offramp_device::console;

use crate::descriptor::{ALLOCATABLE, Descriptor, Dimension, Header, MAX_RANK, POINTER};
use crate::element::{Element, Type, category};
use crate::memory;
use crate::stop::File;

/// A descriptor of a contiguous list, with an addendum.
#[repr(C)]
struct List<T>(*const T, [u64; 2], Dimension, [u64; 2]);

impl<T> List<T> {
    fn get(&self) -> &[T] {
        if self.0.is_null() {
            return &[];
        }
        // SAFETY: flang's constant descriptor is true to its data.
        unsafe { slice::from_raw_parts(self.0, self.2.extent as usize) }
    }
}

#[repr(C)]
pub(crate) struct DerivedType {
    _bindings: List<()>,
    _name: Header,
    pub(crate) size: usize,
    _parameters: [u64; 17],
    components: List<Component>,
    procedure_pointers: List<ProcedurePointer>,
    special_procedures: List<Special>,
    _special_set: u32,
    has_parent: bool,
    needs_no_initialization: bool,
    needs_no_destruction: bool,
    needs_no_finalization: bool,
    has_no_defined_assignment: bool,
}

#[repr(C)]
pub(crate) struct Component {
    _name: Header,
    genre: u8,
    category: u8,
    kind: u8,
    rank: u8,
    offset: usize,
    /// A tag, and the length.
    length: [u64; 2],
    derived: Option<&'static DerivedType>,
    _rest_of_derived: [u64; 4],
    _lengths: List<()>,
    /// For each axis, a tagged lower and upper bound.
    bounds: *const [[i64; 2]; 2],
    _rest_of_bounds: [u64; 10],
    initial: *const u8,
}

#[repr(C)]
struct ProcedurePointer {
    _name: Header,
    offset: usize,
    initial: *const (),
}

#[repr(C)]
struct Special {
    which: u8,
    takes_descriptor: u8,
    procedure: unsafe extern "C" fn(*mut u8),
}

const _: () = assert!(size_of::<DerivedType>() == 440 && size_of::<Component>() == 256);

// A component's genres.
const DATA: u8 = 1;
const POINTER_GENRE: u8 = 2;
const ALLOCATABLE_GENRE: u8 = 3;

// The special procedures. Those for each higher rank follow the scalar's.
const ELEMENTAL_ASSIGNMENT: u8 = 2;
const FORMATTED_OUTPUT: u8 = 5;
const ELEMENTAL_FINAL: u8 = 7;
const ASSUMED_RANK_FINAL: u8 = 8;
const SCALAR_FINAL: u8 = 9;

impl Component {
    fn element_type(&self) -> Type {
        match self.category {
            category::CHARACTER => {
                let of = Type::intrinsic(self.category, self.kind);
                Type { size: of.size * self.length[1] as usize, ..of }
            }
            ..=category::LOGICAL => Type::intrinsic(self.category, self.kind),
            _ => Type::derived(self.derived),
        }
    }

    /// The lower bound and the extent of a component that is not allocatable or a pointer.
    fn bounds(&self, axis: usize) -> (i64, u64) {
        // SAFETY: flang describes each axis of such a component, and callers stay below its rank.
        let [[_, lower], [_, upper]] = unsafe { self.bounds.add(axis).read() };
        (lower, (upper - lower + 1).max(0) as u64)
    }

    fn count(&self) -> usize {
        (0..self.rank.into()).map(|axis| self.bounds(axis).1 as usize).product()
    }

    /// Its elements in `object`, if they lie there.
    pub(crate) fn elements(&self, object: Element) -> impl Iterator<Item = Element> {
        let (of, first) = (self.element_type(), object.address.wrapping_add(self.offset));
        let count = if self.genre == DATA { self.count() } else { 0 };
        // SAFETY: the object is of the type that has this component.
        (0..count)
            .map(move |index| unsafe { Element::at(first.add(index * of.size), of.code, of.size) })
    }

    /// Its descriptor in `object`, if it is allocatable and allocated.
    fn allocation(&self, object: Element) -> Option<Descriptor> {
        // SAFETY: the object is of the type that has this component.
        let descriptor = || unsafe { Descriptor::at(object.address.add(self.offset)) };
        (self.genre == ALLOCATABLE_GENRE).then(descriptor).filter(|it| it.is_allocated())
    }

    /// Its type, and whether it is neither allocatable nor a pointer.
    pub(crate) fn types(&self) -> (Type, bool) {
        (self.element_type(), self.genre == DATA)
    }
}

impl DerivedType {
    pub(crate) fn components(&self) -> &[Component] {
        self.components.get()
    }

    fn special(&self, which: u8) -> Option<&Special> {
        self.special_procedures.get().iter().find(|special| special.which == which)
    }

    pub(crate) fn has_defined_output(&self) -> bool {
        self.special(FORMATTED_OUTPUT).is_some()
    }

    pub(crate) fn extends(&self, ancestor: &Self) -> bool {
        let parent =
            |child: &&Self| child.components().first().filter(|_| child.has_parent)?.derived;
        core::iter::successors(Some(self), |child| parent(child).map(|it| it as &Self))
            .any(|it| ptr::eq(it, ancestor))
    }

    /// Stops unless intrinsic assignment only has to copy each component.
    pub(crate) fn check_assignable(&self) {
        let is_special = |component: &Component| {
            let of = component.derived.filter(|_| component.genre != POINTER_GENRE);
            of.is_some_and(|of| !of.has_no_defined_assignment)
        };
        let has_own =
            self.special_procedures.get().iter().any(|it| it.which <= ELEMENTAL_ASSIGNMENT);
        if !self.has_no_defined_assignment && !has_own && self.components().iter().any(is_special) {
            console::fail(&[b"on a GPU, a type whose component has a defined assignment must be assigned a component at a time"]);
        }
    }

    /// Gives the object its default value.
    pub(crate) fn initialize(&self, object: Element) {
        if self.needs_no_initialization {
            return;
        }
        for component in self.components() {
            let (of, place) =
                (component.element_type(), object.address.wrapping_add(component.offset));
            let has_initial = !component.initial.is_null();
            // SAFETY: the object has room for each component, and an initial value is a whole component.
            unsafe {
                match component.genre {
                    DATA if has_initial => place
                        .copy_from_nonoverlapping(component.initial, of.size * component.count()),
                    DATA => of
                        .derived
                        .iter()
                        .for_each(|of| component.elements(object).for_each(|it| of.initialize(it))),
                    POINTER_GENRE if has_initial => {
                        let size = Descriptor::size_for(component.rank.into(), of.has_addendum());
                        place.copy_from_nonoverlapping(component.initial, size);
                    }
                    genre => {
                        let attribute = if genre == POINTER_GENRE { POINTER } else { ALLOCATABLE };
                        Descriptor::establish(place, of, component.rank, attribute);
                    }
                }
            }
        }
        for pointer in self.procedure_pointers.get() {
            // SAFETY: the object has room for each component.
            unsafe {
                object.address.add(pointer.offset).cast::<*const ()>().write(pointer.initial)
            };
        }
    }

    /// Calls `visit` with each allocated component of the object, however deep among its plain ones.
    fn visit_allocations(&self, object: Element, visit: Visit) {
        for component in self.components().iter().filter(|_| !self.needs_no_destruction) {
            match (component.allocation(object), visit) {
                (Some(allocation), Visit::Clone) => clone_data(allocation),
                (Some(allocation), Visit::Free) => free_data(allocation),
                (None, _) => {}
            }
            if let Some(of) = component.derived {
                component.elements(object).for_each(|it| of.visit_allocations(it, visit));
            }
        }
    }

    /// Runs the final subroutines in Fortran's order: the type's own, its components', and its parent's.
    /// It leaves the descriptor with another type.
    fn finalize(&'static self, objects: Descriptor) {
        if self.needs_no_finalization {
            return;
        }
        // The strides stay, since a parent is the start of its child.
        objects.set_type(Type::derived(Some(self)));
        let by_rank =
            self.special(SCALAR_FINAL + objects.header().rank).or(self.special(ASSUMED_RANK_FINAL));
        // SAFETY: a final subroutine takes the object, or its descriptor if flang says so.
        let call = |special: &Special, objects: Descriptor| unsafe {
            let by_descriptor = special.takes_descriptor & 1 != 0;
            (special.procedure)(if by_descriptor {
                objects.address()
            } else {
                objects.header().data
            });
        };
        match (by_rank, self.special(ELEMENTAL_FINAL)) {
            (Some(special), _) => call(special, objects),
            (None, Some(special)) => objects.elements().for_each(|object| {
                with_descriptor(
                    object.address,
                    self,
                    0,
                    |_| (1, 1),
                    |scalar| call(special, scalar),
                );
            }),
            (None, None) => {}
        }

        let (parent, own) =
            self.components().split_at_checked(self.has_parent.into()).unwrap_or_default();
        for (object, component) in
            objects.elements().flat_map(|it| own.iter().map(move |part| (it, part)))
        {
            component.allocation(object).into_iter().for_each(finalize);
            if let Some(of) =
                component.derived.filter(|of| component.genre == DATA && !of.needs_no_finalization)
            {
                let (place, bounds) =
                    (object.address.wrapping_add(component.offset), |axis| component.bounds(axis));
                with_descriptor(place, of, component.rank, bounds, |parts| of.finalize(parts));
            }
        }
        parent
            .iter()
            .filter_map(|parent| parent.derived)
            .for_each(|parent| parent.finalize(objects));
    }
}

#[derive(Clone, Copy)]
enum Visit {
    Clone,
    Free,
}

/// Lends `user` a descriptor of contiguous objects. It is on the heap, since a thread's stack is small.
fn with_descriptor(
    data: *mut u8,
    of: &'static DerivedType,
    rank: u8,
    bounds: impl Fn(usize) -> (i64, u64),
    user: impl FnOnce(Descriptor),
) {
    let room = memory::require(Descriptor::size_for(MAX_RANK, true));
    // SAFETY: the block has room for any descriptor, and is not used after it is freed.
    unsafe {
        let descriptor = Descriptor::establish(room, Type::derived(Some(of)), rank, 0);
        descriptor.set_shape(bounds);
        descriptor.change(|header| header.data = data);
        user(descriptor);
        memory::free(room);
    }
}

/// Gives an allocatable a deep copy of its data, and leaves the original to its other owner.
fn clone_data(allocation: Descriptor) {
    let bytes = allocation.count() as usize * allocation.header().element_size;
    let copy = memory::require(bytes);
    // SAFETY: an allocatable's data is contiguous.
    unsafe { copy.copy_from_nonoverlapping(allocation.header().data, bytes) };
    allocation.change(|header| header.data = copy);
    deepen(allocation);
}

fn free_data(allocation: Descriptor) {
    destroy(allocation);
    // SAFETY: an allocatable owns its data.
    unsafe { memory::free(allocation.header().data) };
    allocation.change(|header| header.data = ptr::null_mut());
}

#[inline(always)]
fn visit_all(objects: Descriptor, visit: Visit) {
    if let Some(of) = objects.element_type().derived.filter(|of| !of.needs_no_destruction) {
        objects.elements().for_each(|object| of.visit_allocations(object, visit));
    }
}

/// Turns copies of objects' bytes into objects that have their own allocations.
#[inline(never)]
pub(crate) fn deepen(objects: Descriptor) {
    visit_all(objects, Visit::Clone);
}

pub(crate) fn deepen_one(object: Element, of: Type) {
    of.derived.iter().for_each(|of| of.visit_allocations(object, Visit::Clone));
}

/// Frees the objects' allocatable components.
#[inline(never)]
pub(crate) fn destroy(objects: Descriptor) {
    visit_all(objects, Visit::Free);
}

#[inline(never)]
pub(crate) fn initialize(objects: Descriptor) {
    if let Some(of) = objects.element_type().derived {
        objects.elements().for_each(|object| of.initialize(object));
    }
}

#[inline(never)]
pub(crate) fn finalize(objects: Descriptor) {
    if let Some(of) = objects.element_type().derived.filter(|of| !of.needs_no_finalization) {
        let view = objects.duplicate();
        of.finalize(view);
        // SAFETY: the copy came from `malloc`.
        unsafe { memory::free(view.address()) };
    }
}

/// Gives each allocatable component of a private copy the shape of the original's.
fn shape_like(copy: Element, original: Element, of: &DerivedType) {
    for component in of.components() {
        if let Some(model) = component.allocation(original) {
            // SAFETY: the copy is of the same type.
            let own = unsafe { Descriptor::at(copy.address.add(component.offset)) };
            own.point_at(model);
            let data = memory::require(model.count() as usize * model.header().element_size);
            own.change(|header| header.data = data);
            initialize(own);
            shape_all_like(own, model);
        }
        if let Some(of) = component.derived {
            let pairs = component.elements(copy).zip(component.elements(original));
            pairs.for_each(|(copy, original)| shape_like(copy, original, of));
        }
    }
}

fn shape_all_like(copies: Descriptor, originals: Descriptor) {
    if let Some(of) = originals.element_type().derived {
        copies.elements().zip(originals.elements()).for_each(|(copy, it)| shape_like(copy, it, of));
    }
}

export! {
    "Initialize" => fn(objects: Descriptor, _: File, _: u32) { initialize(objects) }
    "InitializeClone" => fn(copies: Descriptor, originals: Descriptor, _: File, _: u32) {
        shape_all_like(copies, originals)
    }
    "Finalize" => fn(objects: Descriptor, _: File, _: u32) { finalize(objects) }
    "DestroyWithoutFinalization" => fn(objects: Descriptor) { destroy(objects) }
    "Destroy" => fn(objects: Descriptor) {
        finalize(objects);
        destroy(objects);
    }
}
