//! The GPU code of this program's kernels, as `offramp disassemble` shows it.

use std::env;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use offramp_tests::{Outcome, offramp};
use xtask::shell::target;

use crate::packages::example;

fn attempt(program: &Path, kernel: &str, arch: &str) -> Result<Outcome> {
    let run = offramp()?.env("OFFRAMP_CACHE_DIR", target("test-cache"));
    run.args(["disassemble", "--arch", arch]).args([program]).args([kernel]).finish()
}

fn listing(program: &Path, kernel: &str, arch: &str) -> Result<String> {
    let outcome: Outcome = attempt(program, kernel, arch)?;
    ensure!(outcome.status.success(), "{}", outcome.stderr);
    Ok(outcome.stdout)
}

#[track_caller]
fn assert_has(kernel: &str, arch: &str, present: &[&str], absent: &[&str]) -> Result<()> {
    let text: String = listing(&env::current_exe()?, kernel, arch)?;
    assert!(present.iter().all(|part| text.contains(part)), "{text}");
    assert!(!absent.iter().any(|part| text.contains(part)), "{text}");
    Ok(())
}

fn registers(program: &Path, kernel: &str) -> Result<u32> {
    let text: String = listing(program, kernel, "sm_90")?;
    let count =
        text.split_once("sm_90: ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    count.with_context(|| format!("there is no count in:\n{text}"))
}

#[test]
fn the_common_panics_cost_few_registers() -> Result<()> {
    let saxpy: String = listing(&example("saxpy"), "saxpy", "sm_90")?;
    assert!(
        saxpy.starts_with("// saxpy::saxpy on sm_90: ") && saxpy.contains(".entry saxpy$saxpy(")
    );

    let program = env::current_exe()?;
    let counts = [registers(&program, "checked_saxpy")?, registers(&program, "numbers::fail")?];
    assert!(counts[0] <= 24 && counts[1] <= 32, "{counts:?}");
    // One that formats its message still fits the largest block.
    assert!(registers(&program, "gather")? <= 64);
    Ok(())
}

#[test]
fn nvidias_remainder_does_not_divide() -> Result<()> {
    assert_has("remainders", "sm_90", &["sub.rn.f32", "sub.rn.f64"], &["div.", "cvt.rzi"])
}

#[test]
fn native_math_and_halves_are_instructions() -> Result<()> {
    let approximations =
        ["ex2.approx", "lg2.approx", "sin.approx", "cos.approx", "sqrt.approx", "rcp.approx"];
    assert_has("approximate", "sm_90", &approximations, &["call", ".rn.f64", "div."])?;
    let approximations =
        ["v_exp_f32", "v_log_f32", "v_sin_f32", "v_cos_f32", "v_rsq_f32", "v_rcp_f32"];
    assert_has("approximate", "gfx942", &approximations, &["s_swappc", "v_div_scale"])?;

    assert_has("halves", "sm_90", &["add.rn.f16", "mul.rn.f16"], &["call"])?;
    assert_has("halves", "gfx942", &["add_f16", "mul_f16", " vector and "], &["s_swappc"])
}

#[test]
fn only_a_kernel_that_asks_is_fused() -> Result<()> {
    assert_has("fused", "sm_90", &["fma.rn.f32"], &["mul.rn.f32"])?;
    assert_has("separate", "sm_90", &["mul.rn.f32", "add.rn.f32"], &["fma."])?;
    assert_has("fused", "gfx942", &["v_fma"], &["v_mul_f32"])?;
    assert_has("separate", "gfx942", &["v_mul_f32", "v_add_f32"], &["v_fma"])
}

#[test]
fn launch_bounds_reach_the_code() -> Result<()> {
    assert_has("reverse::f64_2", "sm_90", &[".maxntid 128", ".minnctapersm 2"], &[])
}

#[test]
fn the_command_reads_ready_made_code_and_explains_a_refusal() -> Result<()> {
    let program = example("softmax");
    assert!(listing(&program, "by_blocks", "gfx90a")?.contains("s_barrier"));
    for (kernel, arch, words) in [
        ("by_blocks", "hopper", "`hopper` is not a GPU's architecture"),
        ("by_warps", "sm_90", "has no kernel `by_warps`"),
        ("reduce", "sm_90", "fits several kernels"),
        ("by_blocks", "gfx999", "gfx999"),
    ] {
        assert_eq!(attempt(&program, kernel, arch)?.said(&[words])?.status.code(), Some(2));
    }
    Ok(())
}
