//! Building the programs under `programs/` with real compilers, and running them on Offramp.
//!
//! `cargo xtask test` builds the libraries and fetches the compilers first.

mod doubles;
mod gpu;
pub mod kit;
mod plugin;
mod program;
mod repository;
mod run;
mod source;

pub use doubles::Double;
pub use gpu::{
    ALGORITHMS, built_examples, exam_code, extract_image, gpu_programs, images_in, offramp,
    plain_code,
};
pub use plugin::{open_plugin, table_image};
pub use program::{Program, programs_folder};
pub use repository::repository_url;
pub use run::{Outcome, Run};
pub use source::place_of;
