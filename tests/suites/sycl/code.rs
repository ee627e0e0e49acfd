//! What lowering makes for real GPUs, which nothing here can run.

use std::process::Command;

use anyhow::{Error, Result};
use offramp_core::hcf::{Object, ParameterKind};
use offramp_jit::sycl::{KnownParameter, Lowering, LoweringTarget};
use offramp_jit::{Compilation, Jit, Target};
use xtask::dist::Profile;
use xtask::{setup, shell};

use crate::fixtures::{Scratch, main_object};

fn compile(
    object: &Object,
    name: &str,
    arch: &str,
    adjust: fn(&mut Vec<KnownParameter>),
) -> Result<Vec<u8>> {
    let jit = Jit::new(&Profile::Release.lib().join("offramp"), None).map_err(Error::msg)?;
    let table = &object.kernel(name).unwrap().unwrap().parameters;
    let mut parameters = (table.iter())
        .map(|it| (it.size as usize, it.kind == ParameterKind::Pointer))
        .map(|(size, is_pointer)| KnownParameter {
            size,
            is_pointer,
            is_restrict: false,
            value: None,
        })
        .collect();
    adjust(&mut parameters);

    let lowering = Lowering {
        image: &object.images[0].bytes,
        providers: vec![],
        kernel: name,
        parameters,
        sizes_fit_in_int: false,
        destination: LoweringTarget::of_device("gpu", arch).unwrap(),
    };
    let image = jit.lower(lowering).map_err(Error::msg)?.image;
    let compilation = Compilation::new(&image, [], Target::Gpu(arch.into()));
    Ok(jit.compile(compilation).map_err(Error::msg)?.code)
}

#[test]
fn the_vendors_back_ends_take_every_family_of_builtins() -> Result<()> {
    let (scratch, object) = (Scratch::new()?, main_object()?);
    for name in ["atomics", "groups", "math", "memories"] {
        let ptx = scratch.put("kernel.ptx", compile(&object, name, "sm_80", |_| {})?)?;
        let mut ptxas = Command::new(setup::cuda()?.join("bin/ptxas"));
        shell::output(ptxas.args(["-arch=sm_80", "-o"]).arg(scratch.path("cubin")).arg(ptx))?;
        for arch in ["gfx90a:xnack-", "gfx1100"] {
            let code = compile(&object, name, arch, |_| {})?;
            let contents = offramp_core::image::gpu::CodeContents::read(&code)?;
            assert_eq!(contents.arch, arch);
            assert!(contents.kernels.contains_key(name));
        }
    }
    Ok(())
}

#[test]
fn specialized_values_and_restrict_shape_the_code() -> Result<()> {
    let object = main_object()?;
    let ptx =
        |adjust| Ok::<_, Error>(String::from_utf8(compile(&object, "scale", "sm_80", adjust)?)?);
    let plain = ptx(|_| {})?;
    let shaped = ptx(|parameters| {
        parameters[..2].iter_mut().for_each(|it| it.is_restrict = true);
        parameters[2].value = Some(1.5_f32.to_bits().into());
    })?;
    for (sign, meaning) in
        [("0f3FC00000", "the constant"), ("ld.global.nc", "a load with no alias")]
    {
        assert!(shaped.contains(sign) && !plain.contains(sign), "{meaning}:\n{shaped}");
    }
    Ok(())
}
