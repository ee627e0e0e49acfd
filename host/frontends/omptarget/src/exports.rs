//! Every exported name, and the function behind it.
//!
//! rustc cannot give a `no_mangle` symbol a version, so each name is a jump that `exports.map` puts
//! under `VERS1.0`. Names that share a function differ only in trailing arguments that go unread:
//! a `nowait` construct arrives inside a task that has already waited for its dependences.
//! Each jump first loads the return address, which a function may take as a `Caller`. It is marked
//! if the construct has `nowait`.

use crate::constructs::{self, clauses, interop};
use crate::routines::interop::{IS_INTEGER, IS_POINTER, IS_STRING};
use crate::routines::{self, allocation, copies, logging, presence};
use crate::{devices, global, registration, unsupported};

macro_rules! export {
    (nowait: $is_nowait:literal; $($($name:ident)|+ => $function:path;)*) => {$($(
        offramp_system::export_with_caller!($name => $function, marked: $is_nowait);
    )+)*};
    ($($exports:tt)*) => {
        export! { nowait: false; $($exports)* }
    };
}

export! {
    nowait: true;
    __tgt_target_kernel_nowait => constructs::kernel;
    __tgt_target_nowait => constructs::plain_target;
    __tgt_target_nowait_mapper => constructs::target;
    __tgt_target_teams_nowait => constructs::plain_teams;
    __tgt_target_teams_nowait_mapper => constructs::teams;
    __tgt_target_data_begin_nowait_mapper => constructs::enter;
    __tgt_target_data_end_nowait_mapper => constructs::exit;
    __tgt_target_data_update_nowait_mapper => constructs::update;
    __tgt_target_data_begin_nowait => constructs::plain_enter;
    __tgt_target_data_end_nowait => constructs::plain_exit;
    __tgt_target_data_update_nowait => constructs::plain_update;
}

export! {
    __tgt_register_lib => registration::register;
    __tgt_unregister_lib => registration::unregister;
    __tgt_register_requires => registration::require;
    __tgt_init_all_rtls => registration::start_all;
    __tgt_rtl_init => registration::initialize;

    __tgt_target_kernel => constructs::kernel;
    __tgt_target => constructs::plain_target;
    __tgt_target_mapper => constructs::target;
    __tgt_target_teams => constructs::plain_teams;
    __tgt_target_teams_mapper => constructs::teams;
    __tgt_target_data_begin_mapper => constructs::enter;
    __tgt_target_data_end_mapper => constructs::exit;
    __tgt_target_data_update_mapper => constructs::update;
    __tgt_target_data_begin => constructs::plain_enter;
    __tgt_target_data_end => constructs::plain_exit;
    __tgt_target_data_update => constructs::plain_update;
    __tgt_target_nowait_query => constructs::nowait::query;
    __tgt_push_mapper_component => clauses::push_component;
    __tgt_mapper_num_components => clauses::component_count;

    __tgt_get_num_devices | omp_get_num_devices => devices::count;
    omp_get_initial_device | omp_get_device_num => devices::count;
    omp_get_uid_from_device => routines::devices::uid;
    omp_get_device_from_uid => routines::devices::from_uid;
    __tgt_print_device_info => routines::devices::print;
    tgt_pause_resource => routines::devices::pause;

    omp_target_alloc | llvm_omp_target_alloc_device => allocation::allocate_device;
    omp_target_free | llvm_omp_target_free_device => allocation::free_device;
    llvm_omp_target_alloc_host => allocation::allocate_pinned;
    llvm_omp_target_free_host => allocation::free_pinned;
    llvm_omp_target_alloc_shared => allocation::allocate_managed;
    llvm_omp_target_free_shared => allocation::free_managed;
    llvm_omp_target_lock_mem => allocation::lock;
    llvm_omp_target_dynamic_shared_alloc => allocation::group_memory;

    omp_target_memcpy => copies::copy;
    omp_target_memcpy_async => copies::copy_later;
    omp_target_memcpy_rect => copies::copy_rectangle;
    omp_target_memcpy_rect_async => copies::copy_rectangle_later;
    omp_target_memset => copies::fill;
    omp_target_memset_async => copies::fill_later;

    omp_target_is_present => presence::is_present;
    omp_target_is_accessible => presence::is_accessible;
    omp_get_mapped_ptr => presence::mapped_pointer;
    omp_target_associate_ptr => presence::associate;
    omp_target_disassociate_ptr => presence::disassociate;

    __tgt_interop_init => interop::init;
    __tgt_interop_use => interop::use_object;
    __tgt_interop_destroy => interop::destroy;
    __tgt_interop_get => interop::get;
    __tgt_interop_use60 => interop::use_object_60;
    __tgt_interop_release => interop::release;
    ompx_interop_add_completion_callback => interop::add_callback;
    omp_get_num_interop_properties => routines::interop::extra_property_count;
    omp_get_interop_int => routines::interop::read::<IS_INTEGER>;
    omp_get_interop_ptr => routines::interop::read::<IS_POINTER>;
    omp_get_interop_str => routines::interop::read::<IS_STRING>;
    omp_get_interop_name => routines::interop::property_name;
    omp_get_interop_type_desc => routines::interop::property_type;
    omp_get_interop_rc_desc | omp_get_interop_rec_desc => routines::interop::code_description;

    __tgt_set_info_flag => logging::set_mask;
    ompx_dump_mapping_tables => logging::dump_tables;
    offramp_note_device_code => global::note_device_code;

    __tgt_activate_record_replay | __tgt_target_kernel_replay => unsupported::record_and_replay;
    llvmLaunchKernel | __llvmPushCallConfiguration | __llvmPopCallConfiguration
        => unsupported::cuda_style_launch;

    // The runtime lives as long as the process, a construct has finished when it returns, locking
    // pins nothing, and a trip count is only a hint.
    __tgt_rtl_deinit | __tgt_target_sync | llvm_omp_target_unlock_mem
        | __kmpc_push_target_tripcount | __kmpc_push_target_tripcount_mapper => nothing_to_do;

    // A CPU image must find these when it is linked. The CPU plugin replaces them when it loads it.
    __llvm_omp_indirect_call_lookup | __kmpc_target_init | __kmpc_target_deinit
        | __kmpc_parallel_51 | __kmpc_parallel_60 | __kmpc_alloc_shared | __kmpc_free_shared
        | __kmpc_for_static_loop_4 | __kmpc_for_static_loop_4u
        | __kmpc_for_static_loop_8 | __kmpc_for_static_loop_8u
        | __kmpc_distribute_static_loop_4 | __kmpc_distribute_static_loop_4u
        | __kmpc_distribute_static_loop_8 | __kmpc_distribute_static_loop_8u
        | __kmpc_distribute_for_static_loop_4 | __kmpc_distribute_for_static_loop_4u
        | __kmpc_distribute_for_static_loop_8 | __kmpc_distribute_for_static_loop_8u
        => unsupported::device_function;
}

/// Programs bind these names to libomp, which forwards to the next library that has them. When this
/// library is preloaded it comes first, so it answers under libomp's version too.
macro_rules! export_as_libomp {
    ($($name:ident => $function:path;)*) => {$(
        offramp_system::export_versioned!($name => $function, version: "VERSION", prefix: "as_libomp_");
    )*};
}

export_as_libomp! {
    omp_get_num_interop_properties => routines::interop::extra_property_count;
    omp_get_interop_int => routines::interop::read::<IS_INTEGER>;
    omp_get_interop_ptr => routines::interop::read::<IS_POINTER>;
    omp_get_interop_str => routines::interop::read::<IS_STRING>;
    omp_get_interop_name => routines::interop::property_name;
    omp_get_interop_type_desc => routines::interop::property_type;
    omp_get_interop_rc_desc => routines::interop::code_description;
    omp_get_uid_from_device => routines::devices::uid;
    omp_get_device_from_uid => routines::devices::from_uid;
}

extern "C" fn nothing_to_do() {}
