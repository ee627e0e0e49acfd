//! Objects that a process's own libraries register, through `libofframp_acpp.so`.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use anyhow::Result;
use libloading::Library;
use offramp::{Device, Runtime};
use offramp_core::image::elf::{ENDIAN, Elf};
use xtask::dist::Profile;

use crate::api::call;
use crate::fixtures::{
    MAIN, Scratch, TWIST, acpp_library, alone, bend_object, main_object, twist_object,
};

const SECTION: &str = "__acpp_sscp_hcf_registration_func_ptrs";

fn open(path: impl AsRef<Path>) -> Result<Library> {
    // SAFETY: the tests' libraries only register objects.
    Ok(unsafe { Library::new(path.as_ref()) }?)
}

fn cpu() -> Result<Device> {
    Ok(Runtime::with_plugins(&["cpu"]).best_device()?)
}

#[test]
fn only_the_library_of_its_own_exports_the_functions() -> Result<()> {
    let exports = |path: &Path| -> Result<Vec<String>> {
        let bytes = fs::read(path)?;
        let symbols = Elf::parse(&bytes)?.dynamic_symbols()?;
        let defined = symbols.iter().filter(|symbol| symbol.st_shndx.get(ENDIAN) != 0);
        let names =
            defined.map(|it| String::from_utf8_lossy(symbols.symbol_name(ENDIAN, it).unwrap()));
        let mut names: Vec<String> = names.map(String::from).collect();
        names.sort();
        Ok(names)
    };
    let own = ["__acpp_register_hcf", "__acpp_unregister_hcf", "offramp_acpp_objects"];
    assert_eq!(exports(&acpp_library())?, own);
    let drop_in = exports(&Profile::Release.lib().join("libomptarget.so"))?;
    assert!(drop_in.len() > 50 && !drop_in.iter().any(|name| name.contains("acpp")));
    Ok(())
}

#[test]
fn libraries_register_as_they_load_and_a_rebuilt_one_takes_over() -> Result<()> {
    alone(|folder| {
        let (scratch, device) = (Scratch::new()?, cpu()?);
        let main = open(scratch.embed("libmain.so", &main_object()?, &["-shared"])?)?;
        let _bend = open(scratch.embed("libbend.so", &bend_object()?, &["-shared"])?)?;
        let kernel = device.sycl_kernel(MAIN, "call")?;
        for factor in [2, 3] {
            let object = twist_object(TWIST, factor)?;
            let _twist = open(scratch.embed("libtwist.so", &object, &["-shared"])?)?;
            let dumped = fs::read(folder.join("dump folder/hipsycl_object_2.hcf"))?;
            assert_eq!(dumped, object.write()?);
            assert_eq!(call(&device, &kernel)?, 4.0 * factor as f32);
        }
        assert!(call(&device, &kernel).unwrap_err().to_string().contains("`_Z5twistf`"));
        drop(main);
        assert!(device.sycl_kernel(MAIN, "call").is_err());
        assert_eq!(fs::read_dir(folder.join("dump folder"))?.count(), 3);
        Ok(())
    })
    .map(drop)
}

#[test]
fn bad_registrations_are_reported_and_harm_nothing() -> Result<()> {
    let outcome = alone(|_| {
        let (library, device) = (open(acpp_library())?, cpu()?);
        let good = twist_object(TWIST, 2)?.write()?;
        let mut malformed = main_object()?;
        malformed.kernels[0].images.clear();
        // SAFETY: these are the functions' signatures, and each object is as long as is said.
        unsafe {
            let register =
                library.get::<unsafe extern "C" fn(*const u8, usize)>(b"__acpp_register_hcf")?;
            let unregister = library.get::<extern "C" fn(usize)>(b"__acpp_unregister_hcf")?;
            register(std::ptr::null(), 10);
            for bytes in
                [&good[..50], &good, &good, &twist_object(TWIST, 3)?.write()?, &malformed.write()?]
            {
                register(bytes.as_ptr(), bytes.len());
            }
            assert_eq!(call(&device, &device.sycl_kernel(TWIST, "call")?)?, -1.0);
            assert!(device.sycl_kernel(MAIN, "add").unwrap_err().to_string().contains("malformed"));
            device.sycl_kernel(MAIN, "scale")?;
            unregister(77);
            unregister(TWIST as usize);
        }
        assert!(device.sycl_kernel(TWIST, "call").is_err());
        Ok(())
    })?;

    let reports = [
        "no HCF object of 10 bytes",
        "is ignored: line 4: it is cut short",
        "HCF object 2 is registered already, with other bytes",
        "the entry of kernel `add` is malformed: `image-providers` names no image",
    ];
    outcome.map_or(Ok(()), |outcome| outcome.said(&reports).map(drop))
}

#[test]
fn the_child_of_a_fork_amid_registrations_can_unregister() -> Result<()> {
    alone(|_| {
        let (library, mut object) = (open(acpp_library())?, twist_object(TWIST, 2)?);
        // Each export is filed under the lock, so it is held for much of the time.
        object.images[0].exports = (0..5000).map(|number| format!("f{number}")).collect();
        let (bytes, is_done) = (object.write()?, AtomicBool::new(false));
        // SAFETY: these are the functions' signatures.
        let (register, unregister) = unsafe {
            (
                *library.get::<unsafe extern "C" fn(*const u8, usize)>(b"__acpp_register_hcf")?,
                *library.get::<extern "C" fn(usize)>(b"__acpp_unregister_hcf")?,
            )
        };
        // SAFETY: the child calls only what a destructor would, and ends.
        let child_ends = || unsafe {
            let (child, mut status) = (libc::fork(), 1);
            if child == 0 {
                libc::alarm(30);
                unregister(TWIST as usize);
                libc::_exit(0);
            }
            child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0
        };
        let all_ended = thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    // SAFETY: the object is as long as is said.
                    unsafe { register(bytes.as_ptr(), bytes.len()) };
                    unregister(TWIST as usize);
                }
            });
            let all_ended = (0..200).all(|_| child_ends());
            is_done.store(true, Ordering::Relaxed);
            all_ended
        });
        assert!(all_ended, "a child hung or crashed");
        Ok(())
    })
    .map(drop)
}

#[test]
fn the_scan_finds_kernels_and_providers_under_both_spellings() -> Result<()> {
    alone(|_| {
        let (scratch, device) = (Scratch::new()?, cpu()?);
        let early = |name, object, dot| {
            open(scratch.embed(
                name,
                &object,
                &["-shared", "-s", &format!("-DSECTION=\"{dot}{SECTION}\"")],
            )?)
        };
        let _main = early("libmain.so", main_object()?, "")?;
        let kernel = device.sycl_kernel(MAIN, "call")?;
        let twist = early("libtwist.so", twist_object(TWIST, 2)?, ".")?;
        let _bend = early("libbend.so", bend_object()?, "")?;
        assert_eq!(call(&device, &kernel)?, 8.0);
        // Each miss registers it again, and its destructor must still be enough.
        assert!(device.sycl_kernel(404, "call").is_err());
        drop(twist);
        assert!(device.sycl_kernel(TWIST, "call").is_err());
        Ok(())
    })
    .map(drop)
}

#[test]
fn the_scan_trusts_no_file_that_has_changed_or_is_damaged() -> Result<()> {
    alone(|_| {
        let (scratch, device) = (Scratch::new()?, cpu()?);
        let flags = ["-shared", &format!("-DSECTION=\"{SECTION}\"")];
        let whole = fs::read(scratch.embed("libwhole.so", &twist_object(TWIST, 2)?, &flags)?)?;
        let file = Elf::parse(&whole)?;
        let (index, _) = file.sections().section_by_name(ENDIAN, SECTION.as_bytes()).unwrap();
        let header = file.header().e_shoff.get(ENDIAN) as usize + 64 * index.0;
        // The table's offset and its count, the index of its names, and the section's name, address and size.
        for (offset, len) in
            [(0x28, 8), (0x3C, 2), (0x3E, 2), (header, 4), (header + 16, 8), (header + 32, 8)]
        {
            let mut damaged = whole.clone();
            damaged[offset..offset + len].fill(0xF0);
            let _library = open(scratch.put(&format!("lib{offset}.so"), damaged)?)?;
            assert!(device.sycl_kernel(TWIST, "call").is_err(), "byte {offset}");
        }
        // Its start is the same, so only the file's identity tells.
        let replaced = open(scratch.put("libreplaced.so", &whole)?)?;
        fs::rename(scratch.put("new", &whole)?, scratch.path("libreplaced.so"))?;
        assert!(device.sycl_kernel(TWIST, "call").is_err());
        drop(replaced);
        let _whole = open(scratch.path("libwhole.so"))?;
        device.sycl_kernel(TWIST, "call")?;
        Ok(())
    })
    .map(drop)
}
