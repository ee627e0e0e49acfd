//! The GPU intrinsics that the simulator has, as LLVM text. Each is named `sim.` and its own name.

use offramp_jit::simulated::{CONVERGED_LANES, HOOK, Operation};

pub const PREFIX: &str = "sim.";

/// The variable in which a call that can wait leaves its number.
pub const SITE: &str = "sim.site";

/// Takes whether the access changes the variable.
pub const POLL: &str = "sim.poll";

/// Takes the name of what is missing.
pub const UNSUPPORTED: &str = "sim.unsupported";

struct IrText(String);

impl IrText {
    /// Defines a function that runs `body` and returns `%r`, if it returns anything.
    fn define(&mut self, name: &str, result: &str, parameters: &str, body: &str) {
        let value = if result == "void" { "" } else { "%r" };
        self.0 += &format!(
            "define {result} @{PREFIX}{name}({parameters}) alwaysinline {{\n{body}\nret {result} {value}\n}}\n"
        );
    }

    /// Defines a function that runs `before`, and answers with what the simulator does.
    fn forward(
        &mut self,
        name: &str,
        result: &str,
        parameters: &str,
        before: &str,
        operation: Operation,
        operands: [&str; 3],
    ) {
        let convert = match result {
            "void" => String::new(),
            "i64" => "%r = add i64 %answer, 0".into(),
            "float" => "%bits = trunc i64 %answer to i32\n%r = bitcast i32 %bits to float".into(),
            pointer if pointer.starts_with("ptr") => {
                format!("%r = inttoptr i64 %answer to {pointer}")
            }
            narrow => format!("%r = trunc i64 %answer to {narrow}"),
        };

        self.define(
            name,
            result,
            parameters,
            &format!("{before}\n{}\n{convert}", ask("%answer", operation, operands)),
        );
    }
}

fn ask(result: &str, operation: Operation, [a, b, c]: [&str; 3]) -> String {
    format!("{result} = call i64 @sim.ask(i32 {}, i64 {a}, i64 {b}, i64 {c})", operation as u32)
}

/// Widens each named 32-bit parameter to `%NAME64`.
fn widen(names: &[&str]) -> String {
    names.iter().map(|name| format!("%{name}64 = zext i32 %{name} to i64\n")).collect()
}

const NONE: [&str; 3] = ["0"; 3];

pub fn definitions(warp_size: u32) -> String {
    let hook = HOOK.to_string_lossy();
    let mut text = IrText(format!(
        "@{hook} = protected global ptr null\n@{SITE} = thread_local global i32 0\n\
         define i64 @sim.ask(i32 %operation, i64 %a, i64 %b, i64 %c) {{\n\
         %hook = load ptr, ptr @{hook}\n%site = load i32, ptr @{SITE}\n\
         %answer = call i64 %hook(i32 %operation, i32 %site, i64 %a, i64 %b, i64 %c)\nret i64 %answer\n}}\n"
    ));

    text.forward("poll", "void", "i64 %changes", "", Operation::Poll, ["%changes", "0", "0"]);
    text.forward(
        "unsupported",
        "void",
        "ptr %name",
        "%at = ptrtoint ptr %name to i64",
        Operation::Unsupported,
        ["%at", "0", "0"],
    );

    // It stays a call, so that its return address gives the line.
    text.0 += &format!(
        "define void @{PREFIX}llvm.trap() noinline \"frame-pointer\"=\"all\" {{\n\
         %frame = call ptr @llvm.frameaddress.p0(i32 0)\n%at = ptrtoint ptr %frame to i64\n{}\nunreachable\n}}\n",
        ask("%answer", Operation::Trap, ["%at", "0", "0"])
    );

    text.forward("llvm.readsteadycounter", "i64", "", "", Operation::Clock, NONE);
    for name in ["llvm.nvvm.read.ptx.sreg.warpsize", "llvm.amdgcn.wavefrontsize"] {
        text.define(name, "i32", "", &format!("%r = add i32 {warp_size}, 0"));
    }
    for name in ["llvm.nvvm.isspacep.local", "llvm.amdgcn.is.private"] {
        text.forward(
            name,
            "i1",
            "ptr %address",
            "%at = ptrtoint ptr %address to i64",
            Operation::IsPrivate,
            ["%at", "0", "0"],
        );
    }

    nvidia(&mut text);
    amd(&mut text, warp_size);
    text.0
}

fn nvidia(text: &mut IrText) {
    let register = |name: &str| format!("llvm.nvvm.read.ptx.sreg.{name}");
    let converged = CONVERGED_LANES.to_string();
    let lane = ask("%lane", Operation::Lane, NONE);
    for (name, operation) in [
        ("tid", Operation::Thread),
        ("ntid", Operation::Threads),
        ("ctaid", Operation::Block),
        ("nctaid", Operation::Blocks),
    ] {
        for (axis, letter) in ["x", "y", "z"].into_iter().enumerate() {
            text.forward(
                &register(&format!("{name}.{letter}")),
                "i32",
                "",
                "",
                operation,
                [&axis.to_string(), "0", "0"],
            );
        }
    }
    text.forward(&register("laneid"), "i32", "", "", Operation::Lane, NONE);
    for (name, result) in [("clock", "i32"), ("clock64", "i64"), ("globaltimer", "i64")] {
        text.forward(&register(name), result, "", "", Operation::Clock, NONE);
    }
    for (name, from, flip) in [("lt", -1, -1), ("le", -2, -1), ("ge", -1, 0), ("gt", -2, 0)] {
        let body = format!(
            "{lane}\n%n = trunc i64 %lane to i32\n%above = shl i32 {from}, %n\n%r = xor i32 %above, {flip}"
        );
        text.define(&register(&format!("lanemask.{name}")), "i32", "", &body);
    }
    for (kind, is_aligned) in [("sync", "0"), ("sync.aligned", "1")] {
        let name = format!("llvm.nvvm.barrier.cta.{kind}");
        text.forward(
            &format!("{name}.all"),
            "void",
            "i32 %id",
            &widen(&["id"]),
            Operation::Barrier,
            ["%id64", "0", is_aligned],
        );
        let operands = ["%id64", "%count64", "0"];
        text.forward(
            &format!("{name}.count"),
            "void",
            "i32 %id, i32 %count",
            &widen(&["id", "count"]),
            Operation::Barrier,
            operands,
        );
    }
    for scope in ["cta", "gl", "sys"] {
        text.define(
            &format!("llvm.nvvm.membar.{scope}"),
            "void",
            "",
            &format!("call void @{POLL}(i64 0)\nfence seq_cst"),
        );
    }
    text.forward(
        "llvm.nvvm.nanosleep",
        "void",
        "i32 %time",
        &widen(&["time"]),
        Operation::Pause,
        ["%time64", "0", "0"],
    );
    text.forward("llvm.nvvm.activemask", "i32", "", "", Operation::Ballot, [&converged, "1", "0"]);
    text.forward(
        "llvm.nvvm.bar.warp.sync",
        "void",
        "i32 %lanes",
        &widen(&["lanes"]),
        Operation::Ballot,
        ["%lanes64", "1", "0"],
    );

    let (voters, ballot) = ("i32 %lanes, i1 %vote", ["%lanes64", "%vote64", "0"]);
    let vote = |vote: &str| {
        format!(
            "{}%against = xor i1 %vote, true\n%vote64 = zext i1 {vote} to i64\n",
            widen(&["lanes"])
        )
    };
    text.forward(
        "llvm.nvvm.vote.ballot.sync",
        "i32",
        voters,
        &vote("%vote"),
        Operation::Ballot,
        ballot,
    );
    for (name, counted, test) in [("any", "%vote", "ne"), ("all", "%against", "eq")] {
        let body = format!(
            "{}{}\n%r = icmp {test} i64 %votes, 0",
            vote(counted),
            ask("%votes", Operation::Ballot, ballot)
        );
        text.define(&format!("llvm.nvvm.vote.{name}.sync"), "i1", voters, &body);
    }

    // The last operand has a mask of the lanes' segment in its second byte, and a bound in its first.
    let segment = "%b = and i64 %operand64, 31\n%shifted = lshr i64 %limits64, 8\n%segment = and i64 %shifted, 31\n\
                   %within = xor i64 %segment, 31\n%first = and i64 %lane, %segment\n%clamp = and i64 %limits64, %within\n\
                   %bound = or i64 %first, %clamp";
    let modes = [
        ("up", "%wanted = sub i64 %lane, %b", "sge"),
        ("down", "%wanted = add i64 %lane, %b", "sle"),
        ("bfly", "%wanted = xor i64 %lane, %b", "sle"),
        ("idx", "%index = and i64 %b, %within\n%wanted = or i64 %first, %index", "sle"),
    ];
    for (mode, wanted, test) in modes {
        for (suffix, ty) in [("i32", "i32"), ("f32", "float")] {
            let before = format!(
                "%raw = bitcast {ty} %value to i32\n{}{lane}\n{segment}\n{wanted}\n\
                 %valid = icmp {test} i64 %wanted, %bound\n%source = select i1 %valid, i64 %wanted, i64 %lane",
                widen(&["lanes", "raw", "operand", "limits"])
            );
            let name = format!("llvm.nvvm.shfl.sync.{mode}.{suffix}");
            let parameters = format!("i32 %lanes, {ty} %value, i32 %operand, i32 %limits");
            text.forward(
                &name,
                ty,
                &parameters,
                &before,
                Operation::Shuffle,
                ["%lanes64", "%raw64", "%source"],
            );
        }
    }
}

fn amd(text: &mut IrText, warp_size: u32) {
    let name = |name: &str| format!("llvm.amdgcn.{name}");
    let converged = CONVERGED_LANES.to_string();
    let lane = ask("%lane", Operation::Lane, NONE);

    for (kind, operation) in [("workitem", Operation::Thread), ("workgroup", Operation::Block)] {
        for (axis, letter) in ["x", "y", "z"].into_iter().enumerate() {
            text.forward(
                &name(&format!("{kind}.id.{letter}")),
                "i32",
                "",
                "",
                operation,
                [&axis.to_string(), "0", "0"],
            );
        }
    }
    text.forward(
        &name("implicitarg.ptr"),
        "ptr addrspace(4)",
        "",
        "",
        Operation::HiddenArguments,
        NONE,
    );
    dispatch_packet(text);

    text.forward(&name("s.memrealtime"), "i64", "", "", Operation::Clock, NONE);
    text.forward(&name("s.barrier"), "void", "", "", Operation::Barrier, ["0", "0", "1"]);
    text.forward(&name("wave.barrier"), "void", "", "", Operation::Ballot, [&converged, "1", "0"]);
    text.forward(
        &name("s.sleep"),
        "void",
        "i32 %time",
        &widen(&["time"]),
        Operation::Pause,
        ["%time64", "0", "0"],
    );
    text.define(&name("s.waitcnt"), "void", "i32 %counters", "fence seq_cst");

    for ty in ["i32", "i64"] {
        let operands = [&converged, "%vote64", "0"];
        text.forward(
            &name(&format!("ballot.{ty}")),
            ty,
            "i1 %vote",
            "%vote64 = zext i1 %vote to i64",
            Operation::Ballot,
            operands,
        );
    }

    let operands = [&converged, "%value64", "%source"];
    let last = warp_size - 1;
    let by_byte = format!(
        "{}%word = lshr i64 %byte64, 2\n%source = and i64 %word, {last}",
        widen(&["byte", "value"])
    );
    text.forward(
        &name("ds.bpermute"),
        "i32",
        "i32 %byte, i32 %value",
        &by_byte,
        Operation::Shuffle,
        operands,
    );

    let by_lane = format!("{}%source = and i64 %from64, {last}", widen(&["from", "value"]));
    text.forward(
        &name("readlane.i32"),
        "i32",
        "i32 %value, i32 %from",
        &by_lane,
        Operation::Shuffle,
        operands,
    );

    let active = ask("%active", Operation::Ballot, [&converged, "1", "0"]);
    let first = format!(
        "{}{active}\n%source = call i64 @llvm.cttz.i64(i64 %active, i1 false)",
        widen(&["value"])
    );
    text.forward(
        &name("readfirstlane.i32"),
        "i32",
        "i32 %value",
        &first,
        Operation::Shuffle,
        operands,
    );

    // Each counts the set bits of its half of a mask that lie below this lane.
    for (half, shift) in [("lo", 0), ("hi", 32)] {
        let body = format!(
            "{}{lane}\n%placed = shl i64 %mask64, {shift}\n%above = shl i64 -1, %lane\n%below = xor i64 %above, -1\n\
             %bits = and i64 %placed, %below\n%count = call i64 @llvm.ctpop.i64(i64 %bits)\n\
             %narrow = trunc i64 %count to i32\n%r = add i32 %narrow, %base",
            widen(&["mask"])
        );
        text.define(&name(&format!("mbcnt.{half}")), "i32", "i32 %mask, i32 %base", &body);
    }
}

/// HSA's record of a launch, with the fields that code reads: the block's size on each axis from byte
/// 4, and the grid's, in threads, from byte 12. It stays a call, since its readers take it for constant
/// and could otherwise be moved ahead of the stores.
fn dispatch_packet(text: &mut IrText) {
    let packet: String = format!("@{PREFIX}packet");
    let fill = |axis: usize| {
        let operands: [&str; 3] = [&axis.to_string(), "0", "0"];
        format!(
            "{}\n{}\n%all{axis} = mul i64 %threads{axis}, %blocks{axis}\n\
             %block{axis} = trunc i64 %threads{axis} to i16\n%grid{axis} = trunc i64 %all{axis} to i32\n\
             store i16 %block{axis}, ptr getelementptr (i8, ptr {packet}, i64 {})\n\
             store i32 %grid{axis}, ptr getelementptr (i8, ptr {packet}, i64 {})\n",
            ask(&format!("%threads{axis}"), Operation::Threads, operands),
            ask(&format!("%blocks{axis}"), Operation::Blocks, operands),
            4 + 2 * axis,
            12 + 4 * axis
        )
    };
    text.0 += &format!(
        "{packet} = thread_local global [8 x i64] zeroinitializer\n\
         define ptr addrspace(4) @{PREFIX}llvm.amdgcn.dispatch.ptr() noinline {{\n{}\
         %r = addrspacecast ptr {packet} to ptr addrspace(4)\nret ptr addrspace(4) %r\n}}\n",
        (0..3).map(fill).collect::<String>()
    );
}
