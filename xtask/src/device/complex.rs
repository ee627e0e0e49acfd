//! The entry points of the functions of complex numbers, which pass them as each compiler does.

const PREFIX: &str = "@__offramp_complex.";

/// How a complex number is passed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Passing {
    /// By address, and back as a struct. NVIDIA's way.
    InMemory,
    /// As two parameters, and back as a struct. AMD's way with `double`.
    InParts,
    /// As an array of two integers, both ways. AMD's way with `float`.
    AsBits,
    /// As a struct, both ways. flang's way with AMD's own library.
    AsStruct,
}

/// LLVM text that defines a function around each that `device-rt/math` exports under [`PREFIX`].
pub fn entry_points(triple: &str, rust: &str) -> String {
    let definitions = rust.lines().filter(|line| line.starts_with("define "));
    let exports = definitions.filter_map(|line| line.split_once(PREFIX)?.1.split('(').next());
    exports.filter_map(|export| entry_point(triple.starts_with("amdgcn"), export)).collect()
}

/// `export` is a name, a shape and a type, such as `cpowf.ccc.f32`.
fn entry_point(is_amd: bool, export: &str) -> Option<String> {
    let [name, shape, width] = export.split('.').collect::<Vec<&str>>().try_into().ok()?;
    let real = if width == "f32" { "float" } else { "double" };
    let passing = match (is_amd, name.starts_with("__ocml_")) {
        (false, true) => return None,
        (false, false) => Passing::InMemory,
        (true, true) => Passing::AsStruct,
        (true, false) if real == "float" => Passing::AsBits,
        (true, false) => Passing::InParts,
    };
    let pair = if passing == Passing::AsBits {
        "[2 x i32]".into()
    } else {
        format!("{{ {real}, {real} }}")
    };

    // Every complex number goes through memory, which the optimiser then removes.
    let reserve = |slot: &str| match is_amd {
        true => format!(
            "%{slot}.stack = alloca {pair}, addrspace(5)\n%{slot} = addrspacecast ptr addrspace(5) %{slot}.stack to ptr\n"
        ),
        false => format!("%{slot} = alloca {pair}\n"),
    };
    let mut parameters = Vec::new();
    let mut arguments = Vec::new();
    let mut body = reserve("result");
    for (index, letter) in shape.chars().enumerate().skip(1) {
        let parts = [format!("{real} %x{index}"), format!("{real} %y{index}")];
        match (letter, passing) {
            ('c', Passing::InParts) => parameters.extend(parts.clone()),
            ('c', Passing::InMemory) => parameters.push(format!("ptr byval({pair}) %z{index}")),
            ('c', _) => {
                parameters.push(format!("{pair} %whole{index}"));
                body += &format!(
                    "{}store {pair} %whole{index}, ptr %z{index}\n",
                    reserve(&format!("z{index}"))
                );
            }
            _ => {
                let of = [('i', "i32"), ('l', "i64")]
                    .iter()
                    .find(|it| it.0 == letter)
                    .map_or(real, |it| it.1);
                parameters.push(format!("{of} %x{index}"));
                arguments.push(format!("{of} %x{index}"));
                continue;
            }
        }
        if passing != Passing::InParts {
            body += &format!(
                "%x{index} = load {real}, ptr %z{index}\n%second{index} = getelementptr {real}, ptr %z{index}, i32 1\n\
                 %y{index} = load {real}, ptr %second{index}\n"
            );
        }
        arguments.extend(parts);
    }

    let types: Vec<&str> =
        arguments.iter().filter_map(|argument| argument.split(' ').next()).collect();
    let result = if shape.starts_with('c') { &pair } else { real };
    Some(format!(
        "declare void {PREFIX}{export}(ptr, {})\n\
         define {result} @{name}({}) nounwind {{\n{body}call void {PREFIX}{export}(ptr %result, {})\n\
         %value = load {result}, ptr %result\nret {result} %value\n}}\n",
        types.join(", "),
        parameters.join(", "),
        arguments.join(", "),
    ))
}
