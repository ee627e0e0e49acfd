//! Refusing a kernel whose GPU build does not take what the host passes.

use std::fmt;

use offramp_core::image::gpu::Vendor;
use offramp_kernel::signature::{FIELD_SEPARATOR, Parameter, Signature};

use super::records::{Images, Record};

/// One build's idea of a parameter.
struct Layout<'a> {
    size: usize,
    alignment: usize,
    passing: &'a str,
    type_name: &'a str,
}

impl<'a> Layout<'a> {
    fn on_host(&Parameter { size, alignment, passing, type_name, .. }: &Parameter) -> Self {
        Self { size, alignment, passing, type_name: type_name() }
    }

    fn read(field: &'a str) -> Option<Self> {
        let mut words = field.splitn(4, ' ');
        let (size, alignment) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        Some(Self { size, alignment, passing: words.next()?, type_name: words.next()? })
    }

    /// Names say no more than this, since one type may come from another module in each build.
    fn is_float(&self) -> bool {
        matches!(self.type_name.trim_start_matches('[').split(';').next(), Some("f32" | "f64"))
    }

    fn is_integer(&self) -> bool {
        let element: &str = self.type_name.trim_start_matches('[').split(';').next().unwrap_or("");
        element
            .strip_prefix(['i', 'u'])
            .is_some_and(|bits| bits == "size" || bits.parse::<u8>().is_ok())
    }

    fn suits(&self, gpu: &Self) -> bool {
        // A value has a slot of its own, which is aligned for anything.
        let is_aligned: bool = gpu.alignment <= self.alignment || self.passing == "value";
        let is_reinterpreted: bool =
            self.is_float() && gpu.is_integer() || self.is_integer() && gpu.is_float();
        (self.size, self.passing) == (gpu.size, gpu.passing) && is_aligned && !is_reinterpreted
    }
}

impl fmt::Display for Layout<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, alignment, passing, type_name } = self;
        write!(f, "`{type_name}` ({size} bytes, aligned to {alignment}; {passing})")
    }
}

/// Fails unless the vendor's build has the kernel as the host's does. With no vendor, both must.
pub(super) fn check(
    record: &Record,
    images: &Images,
    vendor: Option<Vendor>,
) -> Result<(), String> {
    let path: &str = record.path;
    for triple in Vendor::ALL
        .into_iter()
        .filter(|&it| vendor.is_none_or(|only| only == it))
        .map(Vendor::triple)
    {
        let start: String = format!("{triple} {path} ");
        let text: Option<&str> = images.signatures().lines().find_map(|it| it.strip_prefix(&start));
        let text: &str = text.ok_or_else(|| {
            format!(
                "`{path}` runs only on the CPU: a `cfg` leaves it out of the build for {triple}, which has \
                 neither `test` nor `unix`. Put a kernel that only tests use under `cfg(any(test, not(unix)))`"
            )
        })?;

        if let Some(difference) = difference(&record.signature, text) {
            return Err(format!(
                "`{path}` is not launched, since {difference} on {triple}. A GPU's build has its own \
                 `cfg`s, no debug assertions, and only the features that the kernel's package asks for"
            ));
        }
    }
    Ok(())
}

fn difference(host: &Signature, gpu: &str) -> Option<String> {
    let mut fields = gpu.split(FIELD_SEPARATOR);
    let header = fields.next().unwrap_or_default().split(' ').map_while(|word| word.parse().ok());
    let header: Vec<usize> = header.collect();
    let layouts: Vec<Layout<'_>> = fields.map_while(Layout::read).collect();

    if layouts.len() != host.parameters.len() {
        let (own, other) = (host.parameters.len(), layouts.len());
        return Some(format!("it has {own} parameters on the host, but {other}"));
    }
    for (parameter, gpu) in host.parameters.iter().zip(&layouts) {
        let own = Layout::on_host(parameter);
        if !own.suits(gpu) {
            return Some(format!("`{}` has {own} on the host, but {gpu}", parameter.declaration));
        }
    }

    match header[..] {
        [_, max_threads, ..] if max_threads != host.max_threads => Some(format!(
            "its `max_threads` is {} on the host, but {max_threads}",
            host.max_threads
        )),
        [.., 1] if !host.is_unsafe => Some("it is safe on the host, but `unsafe`".into()),
        _ => None,
    }
}
