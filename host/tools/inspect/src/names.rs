//! Names as a person would write them.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions};
use offramp_core::names::fortran_name;

use crate::report::{OffloadModel, Symbol};

pub(crate) const REGION_PREFIX: &str = "__omp_offloading_";

/// A short symbol can stand for an enormous name, so both are bounded. Past this it stays raw.
const MAX_NAME: usize = 16 << 10;

/// SYCL's kernels nest deeper than the demangler allows by default.
const MAX_NESTING: u32 = 256;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_NAME { Err(fmt::Error) } else { Ok(()) }
    }
}

fn demangled(symbol: &str, options: DemangleOptions) -> Option<String> {
    // Anything else would be read as a type, so that `f` became `float`.
    let symbol: &str = Some(symbol).filter(|it| it.starts_with("_Z") && it.len() <= MAX_NAME)?;
    let limit = ParseOptions::default().recursion_limit(MAX_NESTING);
    let parsed = cpp_demangle::Symbol::new_with_options(symbol, &limit).ok()?;
    let mut name = Bounded(String::new());
    parsed.structured_demangle(&mut name, &options.recursion_limit(MAX_NESTING)).ok()?;
    Some(name.0)
}

/// `__omp_offloading_DEVICE_FILE_FUNCTION_lLINE`, with a count after it if a line has several.
fn region(symbol: &str) -> Option<String> {
    let place: &str = symbol.strip_prefix(REGION_PREFIX)?.splitn(3, '_').nth(2)?;
    let (function, line) = place.rsplit_once("_l")?;
    let bare = DemangleOptions::new().no_params().no_return_type();
    let function: String = demangled(function, bare)
        .or_else(|| fortran_name(function))
        .unwrap_or_else(|| function.into());
    Some(format!("{function}:{}", line.replace('_', ".")))
}

/// What `__acpp_sscp_kernel` is instantiated with, less the namespaces that every kernel has.
fn sycl_kernel(symbol: &str) -> Option<String> {
    let name: String = demangled(symbol, DemangleOptions::new().no_params().no_return_type())?;
    let inner = name.strip_prefix("__acpp_sscp_kernel<").and_then(|it| it.strip_suffix('>'));
    let name: String = inner.unwrap_or(&name).trim_end().replace("hipsycl::sycl::", "sycl::");
    Some(name.replace("hipsycl::glue::__sscp_dispatch::", ""))
}

impl Symbol {
    /// A function or variable.
    pub(crate) fn of(symbol: &str) -> Self {
        let name = demangled(symbol, DemangleOptions::new());
        Self { name: name.unwrap_or_else(|| symbol.into()), symbol: symbol.into() }
    }

    pub(crate) fn of_kernel(symbol: &str, model: OffloadModel) -> Self {
        let name: Option<String> = match model {
            OffloadModel::Rust => Some(symbol.replace('$', "::")),
            OffloadModel::Sycl => sycl_kernel(symbol),
            OffloadModel::OpenMP | OffloadModel::Other => region(symbol),
        };
        name.map_or_else(|| Self::of(symbol), |name| Self { name, symbol: symbol.into() })
    }
}
