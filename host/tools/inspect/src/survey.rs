//! What depends on the machine: the contents of bitcode, who provides imports, and the devices.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use offramp_compiler::builtin_test;
use offramp_core::hcf::{self, ObjectId};
use offramp_core::registry::ObjectRegistry;
use offramp_jit::Jit;
use offramp_jit::sycl::LoweringTarget;
use offramp_runtime::internal::{Device, Runtime};

use crate::needed::needed_libraries;
use crate::report::{DeviceName, FileReport, ImageReport, OffloadModel};

/// Lists and numbers the kernels of each image, and its other symbols. Bitcode needs the JIT for that,
/// except for what an HCF object says of it.
pub fn list_contents(file: &mut FileReport, jit: Result<&Jit, &str>) {
    let outliner = |bitcode: &[u8]| jit?.outline(bitcode);
    file.images.iter_mut().for_each(|image| image.list(&outliner));
    let kernels = file.images.iter_mut().flat_map(|image| &mut image.kernels);
    kernels.enumerate().for_each(|(number, kernel)| kernel.number = number);
}

/// Everything about each file. Providers are sought among these files, and then their libraries.
pub fn survey(paths: &[PathBuf], jit: Result<&Jit, &str>, runtime: &Runtime) -> Vec<FileReport> {
    let open = |path: &PathBuf| {
        let mut file = FileReport::open(path);
        list_contents(&mut file, jit);
        file
    };
    let mut files: Vec<FileReport> = paths.iter().map(open).collect();
    name_providers(&mut files);

    let imports = files.iter().flat_map(|file| &file.images).flat_map(|image| &image.imports);
    if imports.clone().any(|import| import.provider.is_none()) {
        files.extend(paths.iter().flat_map(|path| needed_libraries(path)).map(|path| open(&path)));
        name_providers(&mut files);
        files.truncate(paths.len());
    }

    if files.iter().any(|file| !file.images.is_empty()) {
        runtime.start_all();
    }
    for image in files.iter_mut().flat_map(|file| &mut file.images) {
        let plain = offramp_core::image::Image::bare(&image.bytes);
        let runs = |device: &&Device| match image.model {
            OffloadModel::Sycl if image.format == hcf::HcfImage::BITCODE => {
                let (plugin, arch) = (device.origin().0, device.description().arch());
                // Without a triple, the JIT could not read the bitcode.
                image.triple.is_some() && LoweringTarget::of_device(plugin, &arch).is_some()
            }
            _ => device.accepts(&plain),
        };
        let name = |it: &Device| DeviceName { number: it.number(), plugin: it.origin().0.into() };
        image.devices = runtime.devices().filter(runs).map(name).collect();
    }
    files
}

/// Images can bind to each other only if they are for one kind of device.
fn family(image: &ImageReport) -> String {
    let target: Option<&String> = image.triple.as_ref().or(image.arch.as_ref());
    target.and_then(|target| target.split('-').next()).unwrap_or_default().into()
}

fn name_providers(files: &mut [FileReport]) {
    let mut registry = ObjectRegistry::default();
    let mut homes: HashMap<ObjectId, String> = HashMap::new();
    let mut definitions: HashMap<(String, String), String> = HashMap::new();

    for FileReport { path, images, errors } in files.iter_mut() {
        let mut said: HashSet<String> = errors.iter().cloned().collect();
        for image in images {
            let member = image.member.as_ref().map(|member| format!("({member})"));
            let home: String = format!("{}{}", path.display(), member.unwrap_or_default());
            if let Some(unit) = &image.unit {
                match registry.register(unit) {
                    Ok(_) => drop(homes.entry(unit.object.id).or_insert(home)),
                    Err(conflict) => {
                        let why = format!("an earlier HCF object has the id {} too", conflict.0);
                        errors.extend(said.insert(why.clone()).then_some(why));
                    }
                }
                continue;
            }
            for names in image.exports.iter().chain(image.globals.iter().map(|it| &it.names)) {
                definitions.entry((family(image), names.symbol.clone())).or_insert(home.clone());
            }
        }
    }

    let is_builtin = std::cell::LazyCell::new(builtin_test);
    for image in files.iter_mut().flat_map(|file| &mut file.images) {
        let family = family(image);
        let is_sycl = image.unit.is_some();
        for import in image.imports.iter_mut().filter(|import| import.provider.is_none()) {
            let symbol: &String = &import.names.symbol;
            import.provider = match registry.providers_of(symbol).first() {
                _ if !is_sycl => definitions.get(&(family.clone(), symbol.clone())).cloned(),
                Some(provider) => homes.get(&provider.unit.object.id).cloned(),
                None => is_builtin(symbol).then(|| "Offramp".into()),
            };
        }
    }
}
