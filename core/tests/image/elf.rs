//! What is read from a well-formed ELF file.

use offramp_core::image::elf::Elf;

use crate::samples::shared_object;

#[test]
fn imports_say_how_they_bind_and_who_supplies_them() {
    let bytes = shared_object();
    let imports = Elf::parse(&bytes).unwrap().imports().unwrap();
    let actual = imports.iter().map(|import| {
        let name = str::from_utf8(import.name).unwrap();
        (name, import.index, import.is_weak, import.is_thread_local, import.is_system)
    });
    let expected = [
        ("puts", 1, false, false, true),
        ("solve", 2, false, false, false),
        ("__gmon_start__", 4, true, false, true),
        ("counter", 5, false, true, false),
    ];
    assert_eq!(actual.collect::<Vec<_>>(), expected);
}

#[test]
fn definitions_go_from_exported_to_hidden_to_static() {
    let bytes = shared_object();
    let definitions = Elf::parse(&bytes).unwrap().definitions().unwrap();
    let actual =
        definitions.iter().map(|found| (str::from_utf8(found.name).unwrap(), found.offset));
    assert_eq!(
        actual.collect::<Vec<_>>(),
        [("kernel", 0x100), ("hidden", 0x300), ("scratch", 0x200)]
    );
}

#[test]
fn the_newest_clang_in_the_comment_counts() {
    assert_eq!(Elf::parse(&shared_object()).unwrap().clang_version(), Some(19));
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu", target_endian = "little"))]
fn a_linked_program_imports_from_the_c_library() {
    let bytes = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    let imports = Elf::parse(&bytes).unwrap().imports().unwrap();
    assert!(imports.iter().any(|import| import.name == b"malloc" && import.is_system));
}
