//! Running a routine's work in a task of libomp's, after its dependences.

use std::ptr::null;

use offramp_system::libomp::{self, Dependence, Task};

use crate::abi::{self, SUCCESS};

/// The program's array of `omp_depend_t`, each of which points at a dependence.
pub(crate) type DependObjects = *const *const Dependence;

type Work = Box<dyn FnOnce()>;

/// Schedules `work`. Without libomp there are no tasks to depend on, so it runs at once.
///
/// # Safety
/// `objects` must hold `count` initialised depend objects, and `work` must be sound on any thread.
pub(crate) unsafe fn submit(
    count: i32,
    objects: DependObjects,
    work: impl FnOnce() + 'static,
) -> i32 {
    unsafe extern "C" fn run(_thread: i32, task: *mut Task) -> i32 {
        // SAFETY: `submit` stored a box in the task, and libomp runs a task once.
        unsafe { Box::from_raw((*task).data.cast::<Work>())() };
        SUCCESS
    }
    let Some(libomp) = libomp::get() else {
        work();
        return SUCCESS;
    };
    // SAFETY: the caller's promise. libomp copies the dependences, and owns the task.
    unsafe {
        let objects = abi::array(objects, usize::try_from(count).unwrap_or(0));
        let dependences: Vec<Dependence> =
            objects.iter().filter_map(|object| object.as_ref().copied()).collect();
        let thread = (libomp.global_thread_number)(null());
        let task = (libomp.allocate_task)(null(), thread, 0, size_of::<Task>(), 0, run, -1);
        (*task).data = Box::into_raw(Box::<Work>::new(Box::new(work))).cast();
        (libomp.submit_task)(
            null(),
            thread,
            task,
            dependences.len() as i32,
            dependences.as_ptr(),
            0,
            null(),
        );
    }
    SUCCESS
}
