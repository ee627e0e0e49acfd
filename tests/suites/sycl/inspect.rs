//! `offramp inspect`.

use std::fs;

use anyhow::Result;
use offramp_tests::{Double, Program};
use serde_json::{Value, json};
use xtask::compilers::{CPU_OFFLOAD, llvm_tool};
use xtask::shell;

use crate::fixtures::{
    MAIN, Place, Scratch, TWIST, bend_object, compiled, kernel, main_object, source, succeeded,
    twist_object,
};

/// The images of each file.
fn inspect(scratch: &Scratch, place: Place, words: &str) -> Result<Vec<Value>> {
    let outcome = succeeded(scratch.command(place, &format!("inspect --json {words}"))?.finish()?)?;
    let report: Value = serde_json::from_str(&outcome.stdout)?;
    Ok(report["files"].as_array().unwrap().iter().map(|file| file["images"].clone()).collect())
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = list.as_array().unwrap().iter().find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("no `{name}` in {list:#}"))
}

fn tool(scratch: &Scratch, name: &str, words: &str) -> Result<String> {
    shell::output(llvm_tool(name).current_dir(scratch.path("")).args(words.split(' ')))
}

#[test]
fn an_object_shows_its_kernels_and_who_provides_its_imports() -> Result<()> {
    let (scratch, mut object) = (Scratch::new()?, main_object()?);
    let symbol =
        "_Z18__acpp_sscp_kernelIN7hipsycl4glue15__sscp_dispatch11single_taskIZ4mainEUlvE_EEEvRKT_";
    object.kernels.extend([kernel(symbol, "p"), kernel("broken", "i0")]);
    scratch.embed("libtwist.so", &twist_object(TWIST, 2)?, &["-shared", "-s"])?;
    scratch.embed("program", &object, &["-DMAIN", "-s", "-Wl,--no-as-needed", "-ltwist"])?;
    scratch.put("bend.hcf", bend_object()?.write()?)?;
    let files = inspect(&scratch, Place::Cpu, "program libtwist.so bend.hcf")?;
    let image = &files[0][0];
    assert_eq!((&image["model"], &image["object"]), (&json!("SYCL"), &json!(MAIN.to_string())));
    assert_eq!((&image["format"], &image["variant"]), (&json!("llvm-ir"), &json!("global-module")));
    assert!(image["producers"][1].as_str().unwrap().contains("clang version 22"));
    assert_eq!(image["devices"][0], json!({"number": 0, "plugin": "cpu"}));
    assert_eq!(
        named(&image["kernels"], "scale")["parameters"][2],
        json!({"type": "floating-point", "size": 4, "argument": 0, "offset": 16, "annotations": ["specialized"]})
    );
    assert_eq!(named(&image["kernels"], "single_task<main::{lambda()#1}>")["symbol"], symbol);
    assert_eq!(named(&image["kernels"], "broken")["error"], "parameter 0: no integer has 0 bytes");
    let provider = |image: &Value, name| named(&image["imports"], name)["provider"].clone();
    assert_eq!(provider(image, "twist(float)"), "libtwist.so");
    assert_eq!(provider(image, "__acpp_sscp_sin_f64"), "Offramp");
    assert_eq!(provider(image, "__acpp_sscp_work_group_sort_i32"), Value::Null);
    assert_eq!(provider(&files[1][0], "bend(float)"), "bend.hcf");

    let text = succeeded(scratch.command(Place::Sim("amd"), "inspect program")?.finish()?)?.stdout;
    for part in ["kernel 0   add\n", "3: integer, 8 bytes, at 24", "0 (sim)", "/libtwist.so\n"] {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
    Ok(())
}

/// Scripts rely on these, so a release may only add to them.
#[test]
fn the_json_has_the_fields_that_the_manual_lists() -> Result<()> {
    let scratch = Scratch::new()?;
    fs::copy(Program::new(source("region.c")).build()?, scratch.path("program"))?;
    scratch.put("bend.hcf", bend_object()?.write()?)?;

    let mut command = scratch.command(Place::Cpu, "inspect --json main.hcf bend.hcf program")?;
    let report: Value = serde_json::from_str(&succeeded(command.finish()?)?.stdout)?;
    let manual = fs::read_to_string(shell::root().join("docs/sycl.md"))?;
    let [sycl, library, openmp] = [0, 1, 2].map(|file| &report["files"][file]["images"][0]);

    let of_image = "arch devices exports extracted format globals imports kernels member model name \
                    object producers size triple variant warnings";
    let of_kernel = "argument_sizes compile_options error name number parameters symbol";
    for (what, record, fields) in [
        ("file", &report["files"][0], "errors images path"),
        ("image", sycl, of_image),
        ("image", openmp, of_image),
        ("kernel", &sycl["kernels"][0], of_kernel),
        ("kernel", &openmp["kernels"][0], of_kernel),
        (
            "parameter",
            &sycl["kernels"][0]["parameters"][0],
            "annotations argument offset size type",
        ),
        ("global", &openmp["globals"][0], "name size symbol"),
        ("export", &library["exports"][0], "name symbol"),
        ("import", &sycl["imports"][0], "name provider symbol"),
        ("device", &sycl["devices"][0], "number plugin"),
    ] {
        let mut found: Vec<&str> = record.as_object().unwrap().keys().map(|key| &**key).collect();
        found.sort();
        assert_eq!(found.join(" "), fields, "{what}");
        let rows: String =
            manual.lines().filter(|row| row.starts_with(&format!("| {what} |"))).collect();
        assert!(found.iter().all(|field| rows.contains(&format!("`{field}`"))), "{what}: {rows}");
    }
    Ok(())
}

#[test]
fn openmp_is_found_in_programs_objects_archives_and_containers() -> Result<()> {
    let scratch = Scratch::new()?;
    fs::copy(Program::new(source("region.c")).build()?, scratch.path("program"))?;
    for (name, flag) in [("region.o", "-foffload-lto"), ("native.o", "-fno-offload-lto")] {
        let object = compiled("region.c", &[CPU_OFFLOAD[0], CPU_OFFLOAD[1], "-c", flag])?;
        fs::copy(object, scratch.path(name))?;
    }
    scratch.embed("sycl.o", &bend_object()?, &["-c"])?;

    tool(&scratch, "llvm-ar", "rcs both.a region.o sycl.o")?;
    tool(&scratch, "llvm-strip", "program -o stripped")?;
    tool(&scratch, "llvm-strip", "--strip-sections program -o bare")?;
    tool(&scratch, "llvm-objcopy", "-O binary --only-section=.llvm.offloading program container")?;

    let files =
        inspect(&scratch, Place::Cpu, "program stripped bare container region.o both.a native.o")?;
    for (index, file) in files.iter().enumerate() {
        let (image, is_linked) = (&file[0], index < 4);
        assert_eq!(
            (&image["model"], &image["triple"]),
            (&json!("OpenMP"), &json!("x86_64-pc-linux-gnu"))
        );
        assert_eq!(image["format"], if (4..6).contains(&index) { "bitcode" } else { "elf" });
        assert_eq!(image["devices"].as_array().unwrap().is_empty(), !is_linked);
        assert!(
            named(&image["kernels"], "weigh:7")["symbol"].as_str().unwrap().ends_with("_weigh_l7")
        );
        assert_eq!(image["globals"], json!([{"name": "weights", "symbol": "weights", "size": 32}]));
        assert!(named(&image["imports"], "__kmpc_fork_teams")["provider"].is_string());
    }

    assert_eq!(
        files[4][0]["kernels"][0]["parameters"][1],
        json!({"type": "integer", "size": 8, "argument": null, "offset": null, "annotations": []})
    );
    assert_eq!(
        (&files[5][0]["member"], &files[5][1]["member"]),
        (&json!("region.o"), &json!("sycl.o"))
    );
    assert_eq!(files[5][1]["exports"][0]["name"], "bend(float)");
    Ok(())
}

#[test]
fn gpu_code_shows_its_architecture_and_the_devices_that_take_it() -> Result<()> {
    let scratch = Scratch::new()?;
    for (double, format) in Double::BOTH.into_iter().zip(["cubin", "code-object"]) {
        let program = Program::new(source("region.c")).for_gpu(double.arch(), &[])?;
        fs::copy(program.build()?, scratch.path("program"))?;
        let image = &inspect(&scratch, Place::Driver(double), "program")?[0][0];
        assert_eq!((&image["format"], &image["arch"]), (&json!(format), &json!(double.arch())));
        assert_eq!(named(&image["kernels"], "weigh:7")["parameters"].as_array().unwrap().len(), 3);
        assert_eq!(named(&image["globals"], "weights")["size"], 32);
        assert_eq!(image["devices"][0]["plugin"], double.plugin());
        assert_eq!(inspect(&scratch, Place::Cpu, "program")?[0][0]["devices"], json!([]));
    }
    Ok(())
}

#[test]
fn no_name_in_a_file_leaves_the_folder_or_reaches_the_terminal() -> Result<()> {
    let (scratch, mut object) = (Scratch::new()?, bend_object()?);
    let hostile = "\x1b[2J\u{9b}\x07\u{202e}\r\x7f!";
    object.generator = hostile.into();
    object.images[0].exports.push(hostile.into());
    object.images[0].name = format!("../../../escaped{hostile}");
    object.images.push(offramp_core::hcf::HcfImage {
        name: "/tmp/escaped".into(),
        ..object.images[0].clone()
    });
    object.kernels = vec![kernel(hostile, &format!("p+{hostile}"))];
    object.kernels[0].images = vec![object.images[0].name.clone()];
    scratch.put("hostile.hcf", object.write()?)?;
    scratch.put("damaged.hcf", format!("{{.{hostile}\n{}", offramp_core::hcf::MARKER))?;

    for words in [
        "inspect hostile.hcf",
        "inspect --json hostile.hcf",
        "inspect damaged.hcf",
        "launch hostile.hcf x",
        "launch hostile.hcf 0 null",
    ] {
        let outcome = scratch.command(Place::Cpu, words)?.finish()?;
        let all = outcome.stdout + &outcome.stderr;
        assert!(all.contains(r"\u001b[2J\u009b"), "{words}: {all}");
        assert!(all.bytes().all(|byte| byte == b'\n' || (b' '..=b'~').contains(&byte)), "{all:?}");
    }

    let files = inspect(&scratch, Place::Cpu, "--extract a/b hostile.hcf")?;
    assert_eq!(files[0][0]["kernels"][0]["symbol"], hostile);

    let first = scratch.path(files[0][0]["extracted"].as_str().unwrap());
    fs::remove_file(&first)?;
    std::os::unix::fs::symlink(scratch.put("precious", "kept")?, &first)?;
    inspect(&scratch, Place::Cpu, "--extract a/b hostile.hcf")?;
    assert_eq!(fs::read(scratch.path("precious"))?, b"kept");
    let written: Vec<Vec<u8>> =
        scratch.path("a/b").read_dir()?.map(|it| fs::read(it?.path())).collect::<Result<_, _>>()?;
    assert_eq!(written, [object.images[0].bytes.clone(), object.images[0].bytes.clone()]);
    Ok(())
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_the_others_are_still_shown() -> Result<()> {
    let scratch = Scratch::new()?;
    let (whole, program) =
        (fs::read(scratch.path("main.hcf"))?, Program::new(source("region.c")).build()?);
    scratch.put("text.hcf", &whole[..200])?;
    scratch.put("appendix.hcf", &whole[..whole.len() - 1])?;
    scratch.put("program", &fs::read(program)?[..3000])?;
    scratch.put("container", b"\x10\xff\x10\xad\x01")?;
    scratch.put("notes", "no code")?;
    let causes = [
        "text.hcf: the HCF object: line ",
        "appendix.hcf: the HCF object: images/llvm-ir.global: its attachment ends at byte",
        "program: it is truncated",
        "container: the container at byte 0: it is truncated",
        "notes: it is not an ELF file",
        "absent: No such file",
        ".: it is not a regular file",
    ];
    let words = "inspect text.hcf appendix.hcf program container notes absent . main.hcf /bin/true";
    let outcome = scratch.refused(Place::Cpu, words, &causes)?;
    assert!(outcome.stdout.starts_with("main.hcf: 1 image"), "{}", outcome.stdout);
    assert!(outcome.stdout.ends_with("/bin/true: no device code\n"));
    Ok(())
}
