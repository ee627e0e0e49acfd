//! Fitting a launch's arguments to a SYCL kernel's table of parameters.

use offramp_core::hcf::{HcfKernel, Parameter, ParameterKind};

use crate::Argument;

/// One value for each parameter, from either those or the arguments in the kernel's source.
pub(super) fn lay_out<'a>(
    kernel: &HcfKernel,
    arguments: &[Argument<'a>],
) -> Result<Vec<Argument<'a>>, String> {
    match refusal(&kernel.parameters, arguments) {
        None => Ok(arguments.iter().map(|it| it.part(0..it.bytes.len())).collect()),
        Some(why) => cut_up(kernel, arguments).ok_or(why),
    }
}

/// Why the arguments are not one for each parameter.
fn refusal(table: &[Parameter], arguments: &[Argument<'_>]) -> Option<String> {
    if table.len() != arguments.len() {
        return Some(format!("takes {} parameters, not {}", table.len(), arguments.len()));
    }
    table.iter().zip(arguments).enumerate().find_map(|(index, (parameter, given))| {
        let what: String = misfit(parameter, given)?;
        let (kind, size) = (article(parameter.kind), parameter.size);
        Some(format!("takes {kind} of {size} bytes as parameter {index}, not {what}"))
    })
}

/// What the argument is, if the parameter cannot take it.
fn misfit(parameter: &Parameter, given: &Argument<'_>) -> Option<String> {
    let kind = parameter.kind;
    let len = given.bytes.len();
    if given.device.is_some() && kind != ParameterKind::Pointer {
        Some("a slice".into())
    } else if len != parameter.size as usize {
        Some(format!("{len} bytes"))
    } else if given.is_float() && matches!(kind, ParameterKind::Pointer | ParameterKind::Integer) {
        Some("a float".into())
    } else {
        None
    }
}

/// The parameters' values, if the arguments are those in the kernel's source.
fn cut_up<'a>(kernel: &HcfKernel, arguments: &[Argument<'a>]) -> Option<Vec<Argument<'a>>> {
    let sizes: Vec<usize> = kernel.argument_sizes()?;
    if sizes.is_empty() || sizes.len() != arguments.len() {
        return None;
    }
    // A size that is not recorded is known only up to the padding at a struct's end.
    let mut padded: Vec<usize> = sizes.clone();
    for parameter in kernel.parameters.iter().filter(|_| kernel.host_sizes.is_empty()) {
        let index = parameter.original_index as usize;
        padded[index] = padded[index].max(sizes[index].next_multiple_of(parameter.size as usize));
    }
    let fits = |(index, given): (usize, &Argument<'_>)| {
        [sizes[index], padded[index]].contains(&given.bytes.len())
    };
    if !arguments.iter().enumerate().all(fits) {
        return None;
    }
    let value = |parameter: &Parameter| {
        let given: &Argument<'a> = &arguments[parameter.original_index as usize];
        let is_scalar = given.device.is_some() || given.is_float();
        (!is_scalar || misfit(parameter, given).is_none()).then(|| given.part(parameter.range()))
    };
    kernel.parameters.iter().map(value).collect()
}

fn article(kind: ParameterKind) -> &'static str {
    match kind {
        ParameterKind::Pointer => "a pointer",
        ParameterKind::Integer => "an integer",
        ParameterKind::FloatingPoint => "a float",
        ParameterKind::Other => "a value",
    }
}
