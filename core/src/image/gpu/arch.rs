//! Which code runs on which GPU.

use super::CodeKind;

/// AMD's targets that stand for several GPUs, each with what those GPUs' names start with.
const GENERIC_TARGETS: [(&str, &[&str]); 6] = [
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx942", "gfx950"]),
    ("gfx10-1-generic", &["gfx101"]),
    ("gfx10-3-generic", &["gfx103"]),
    ("gfx11-generic", &["gfx110", "gfx115"]),
    ("gfx12-generic", &["gfx120"]),
];

/// Code that needs no compiling beats PTX, and both leave lower ranks for bitcode.
const PORTABLE: i32 = 1000;
const MACHINE_CODE: i32 = 10_000;

/// How well code of this kind for `built_for` suits `device`, if it can run there. Higher is better.
pub fn fit(kind: CodeKind, built_for: &str, device: &str) -> Option<i32> {
    match kind {
        CodeKind::CodeObject => amd(built_for, device),
        _ => nvidia(kind == CodeKind::Ptx, built_for, device),
    }
}

/// The most threads of a block whose threads each have this many registers, on NVIDIA.
///
/// A multiprocessor has four banks of 16,384, and a warp takes all of its own from one, in eights.
pub fn max_block_threads(registers: u32) -> u32 {
    let warps_in_bank: u32 = 16_384 / 32 / registers.clamp(1, 256).next_multiple_of(8);
    (4 * warps_in_bank * 32).min(1024)
}

/// The number and the suffix of a name such as `sm_90a`.
fn capability(arch: &str) -> Option<(i32, &str)> {
    let model = arch.strip_prefix("sm_")?;
    let digits = model.trim_end_matches(char::is_alphabetic);
    Some((digits.parse::<u16>().ok()?.into(), &model[digits.len()..]))
}

fn nvidia(is_ptx: bool, built_for: &str, device: &str) -> Option<i32> {
    let ((wanted, suffix), (actual, _)) = (capability(built_for)?, capability(device)?);
    let runs = match suffix {
        "a" => wanted == actual,
        "" if is_ptx => wanted <= actual,
        _ => wanted <= actual && wanted / 10 == actual / 10,
    };
    let base = if is_ptx { PORTABLE } else { MACHINE_CODE };
    runs.then_some(base + 2 * wanted + i32::from(!suffix.is_empty()))
}

/// Code that names no setting of a feature runs under either.
fn amd(built_for: &str, device: &str) -> Option<i32> {
    let (mut wanted, mut actual) = (built_for.split(':'), device.split(':'));
    let (target, processor) = (wanted.next()?, actual.next()?);

    let covers = |&(generic, members): &(&str, &[&str])| {
        generic == target && members.iter().any(|member| processor.starts_with(member))
    };
    let base = match target == processor {
        true => MACHINE_CODE,
        false => GENERIC_TARGETS.iter().any(covers).then_some(PORTABLE)?,
    };
    wanted.try_fold(base, |rank: i32, feature| {
        actual.clone().any(|setting| setting == feature).then(|| rank.saturating_add(1))
    })
}

#[cfg(test)]
mod tests {
    use super::CodeKind::{CodeObject, Cubin, Ptx};
    use super::fit;

    #[test]
    fn a_cubin_needs_its_generation_and_ptx_any_later_gpu() {
        for (kind, built_for, device, runs) in [
            (Cubin, "sm_80", "sm_89", true),
            (Cubin, "sm_86", "sm_80", false),
            (Cubin, "sm_80", "sm_90", false),
            (Cubin, "sm_100", "sm_120", false),
            (Cubin, "sm_90a", "sm_90", true),
            (Ptx, "sm_70", "sm_120", true),
            (Ptx, "sm_90", "sm_89", false),
            (Ptx, "sm_90a", "sm_100", false),
            (Ptx, "sm_100f", "sm_103", true),
            (Ptx, "sm_100f", "sm_120", false),
            (Ptx, "sm_", "sm_80", false),
        ] {
            assert_eq!(fit(kind, built_for, device).is_some(), runs, "{built_for} on {device}");
        }
        let ranks = [(Ptx, "sm_70"), (Ptx, "sm_86"), (Cubin, "sm_80"), (Cubin, "sm_86")];
        assert!(
            ranks.map(|(kind, arch)| fit(kind, arch, "sm_86").unwrap()).is_sorted_by(|a, b| a < b)
        );
    }

    #[test]
    fn a_code_object_needs_its_processor_and_each_setting_that_it_names() {
        let on = |built_for| fit(CodeObject, built_for, "gfx942:sramecc+:xnack-");
        for refused in ["gfx90a", "gfx942:xnack+", "gfx942:sramecc-:xnack-", "gfx9-generic"] {
            assert_eq!(on(refused), None, "{refused}");
        }
        let ranks = ["gfx9-4-generic", "gfx942", "gfx942:xnack-", "gfx942:sramecc+:xnack-"];
        assert!(ranks.map(|arch| on(arch).unwrap()).is_sorted_by(|a, b| a < b));
        assert!(fit(CodeObject, "gfx1100:xnack+", "gfx1100").is_none());
    }
}
