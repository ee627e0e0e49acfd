//! The GPU intrinsics that the simulator has, as LLVM text. Each is named `sim.` and its own name.

use std::mem::offset_of;

use offramp_device_protocol::TEAM_PAUSE;
use offramp_jit::simulated::{BlockRecord, CONVERGED_LANES, HOOK, Operation, ThreadRecord, Wait};

use super::records::{BLOCK, MEET, THREAD, YIELD};

pub const PREFIX: &str = "sim.";

/// Takes the number of the call that follows, at which threads meet.
pub const SITE: &str = "sim.site";

/// Comes before an access that changes an atomic variable.
pub const CHANGE: &str = "sim.change";

/// Comes before an access with which a thread may be spinning.
pub const POLL: &str = "sim.poll";

/// Takes the name of what is missing.
pub const UNSUPPORTED: &str = "sim.unsupported";

/// What asks whether an address is on the thread's own stack. It stays a call, so that it can be found.
pub const OWN_STACK: &str = "sim.own.stack";

/// After a shuffle's name, this names one that moves 64 bits, as no GPU's does.
pub const PAIR_SUFFIX: &str = ".pair";

/// What a thread calls while it spins.
pub const PAUSES: [&str; 2] = ["llvm.nvvm.nanosleep", "llvm.amdgcn.s.sleep"];

/// How many atomic or volatile accesses a thread makes before the others get a turn.
const POLLS_PER_TURN: u32 = 64;

/// Where an intrinsic's answer comes from.
#[derive(Clone, Copy)]
enum AnswerSource {
    Hook(Operation),
    /// The other threads, once they have met this one.
    Meeting(Wait),
    /// The array at this offset in a record, and the first operand is the axis.
    Axis(&'static str, usize),
    Lane,
}

const THREAD_INDEX: AnswerSource = AnswerSource::Axis(THREAD, offset_of!(ThreadRecord, index));
const BLOCK_SIZE: AnswerSource = AnswerSource::Axis(BLOCK, offset_of!(BlockRecord, threads));
const BLOCK_INDEX: AnswerSource = AnswerSource::Axis(BLOCK, offset_of!(BlockRecord, index));
const GRID_SIZE: AnswerSource = AnswerSource::Axis(BLOCK, offset_of!(BlockRecord, blocks));
const BARRIER: AnswerSource = AnswerSource::Meeting(Wait::Barrier);
const BALLOT: AnswerSource = AnswerSource::Meeting(Wait::Ballot);
const SHUFFLE: AnswerSource = AnswerSource::Meeting(Wait::Shuffle);
const CLOCK: AnswerSource = AnswerSource::Hook(Operation::Clock);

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
        source: AnswerSource,
        operands: [&str; 3],
    ) {
        let convert = match result {
            "void" => String::new(),
            "i64" => "%r = add i64 %answer, 0".into(),
            "double" => "%r = bitcast i64 %answer to double".into(),
            "float" => "%bits = trunc i64 %answer to i32\n%r = bitcast i32 %bits to float".into(),
            "half" => "%bits = trunc i64 %answer to i16\n%r = bitcast i16 %bits to half".into(),
            pointer if pointer.starts_with("ptr") => {
                format!("%r = inttoptr i64 %answer to {pointer}")
            }
            narrow => format!("%r = trunc i64 %answer to {narrow}"),
        };

        self.define(
            name,
            result,
            parameters,
            &format!("{before}\n{}\n{convert}", ask("%answer", source, operands)),
        );
    }
}

/// Sets `result` to an answer of 64 bits.
fn ask(result: &str, source: AnswerSource, [a, b, c]: [&str; 3]) -> String {
    let operands: String = format!("i64 {a}, i64 {b}, i64 {c}");
    match source {
        AnswerSource::Hook(operation) => {
            format!("{result} = call i64 @sim.ask(i32 {}, {operands})", operation as u32)
        }
        AnswerSource::Meeting(wait) => {
            format!("{result} = call i64 @sim.await(i32 {}, {operands})", wait as u32)
        }
        AnswerSource::Axis(record, offset) => format!(
            "{}{result}.at = getelementptr i32, ptr {result}.all, i64 {a}\n\
             {result}.narrow = load i32, ptr {result}.at\n{result} = zext i32 {result}.narrow to i64",
            field(&format!("{result}.all"), record, offset)
        ),
        AnswerSource::Lane => format!("{result} = call i64 @sim.lane()"),
    }
}

/// Sets `result` to the address of a field of the block's or the thread's record.
fn field(result: &str, record: &str, offset: usize) -> String {
    format!(
        "{result}.record = call ptr @{record}()\n\
         {result} = getelementptr i8, ptr {result}.record, i64 {offset}\n"
    )
}

/// Widens each named 32-bit parameter to `%NAME64`.
fn widen(names: &[&str]) -> String {
    names.iter().map(|name| format!("%{name}64 = zext i32 %{name} to i64\n")).collect()
}

/// Sets `%value64` to the bits of the parameter `%value`.
fn bits_of_value(ty: &str) -> String {
    match ty {
        "i64" | "double" => format!("%value64 = bitcast {ty} %value to i64\n"),
        "float" => "%raw = bitcast float %value to i32\n%value64 = zext i32 %raw to i64\n".into(),
        "half" => "%raw = bitcast half %value to i16\n%value64 = zext i16 %raw to i64\n".into(),
        _ if ty.starts_with("ptr") => format!("%value64 = ptrtoint {ty} %value to i64\n"),
        _ => format!("%value64 = zext {ty} %value to i64\n"),
    }
}

const NONE: [&str; 3] = ["0"; 3];

pub fn definitions(warp_size: u32) -> String {
    let mut text = IrText(String::new());
    asking(&mut text, warp_size);
    waiting(&mut text);

    text.forward(
        "unsupported",
        "void",
        "ptr %name",
        "%at = ptrtoint ptr %name to i64",
        AnswerSource::Hook(Operation::Unsupported),
        ["%at", "0", "0"],
    );

    // It stays a call, so that its return address gives the line.
    text.0 += &format!(
        "define void @{PREFIX}llvm.trap() noinline nomerge \"frame-pointer\"=\"all\" {{\n\
         %frame = call ptr @llvm.frameaddress.p0(i32 0)\n%at = ptrtoint ptr %frame to i64\n{}\nunreachable\n}}\n",
        ask("%answer", AnswerSource::Hook(Operation::Trap), ["%at", "0", "0"])
    );

    text.forward("llvm.readsteadycounter", "i64", "", "", CLOCK, NONE);
    for name in ["llvm.nvvm.read.ptx.sreg.warpsize", "llvm.amdgcn.wavefrontsize"] {
        text.define(name, "i32", "", &format!("%r = add i32 {warp_size}, 0"));
    }
    for name in ["llvm.nvvm.isspacep.local", "llvm.amdgcn.is.private"] {
        text.define(
            name,
            "i1",
            "ptr %address",
            &format!("%r = call i1 @{OWN_STACK}(ptr %address)"),
        );
    }
    text.0 += &format!(
        "define i1 @{OWN_STACK}(ptr %address) {{\n%at = ptrtoint ptr %address to i64\n{}\n\
         %r = trunc i64 %answer to i1\nret i1 %r\n}}\n",
        ask("%answer", AnswerSource::Hook(Operation::IsPrivate), ["%at", "0", "0"])
    );

    nvidia(&mut text);
    amd(&mut text, warp_size);
    text.0
}

/// What the intrinsics that never wait are made of.
fn asking(text: &mut IrText, warp_size: u32) {
    let hook = HOOK.to_string_lossy();
    text.0 += &format!("@{hook} = protected global ptr null\n");
    let site: String = field("%at", THREAD, offset_of!(ThreadRecord, site));
    let body = format!(
        "{site}%site = load i32, ptr %at\n%hook = load ptr, ptr @{hook}\n\
         %r = call i64 %hook(i32 %operation, i32 %site, i64 %a, i64 %b, i64 %c)"
    );
    // It stays a call, so that the hook is not taken for one of the program's function pointers.
    text.0 += &format!(
        "define i64 @sim.ask(i32 %operation, i64 %a, i64 %b, i64 %c) {{\n{body}\nret i64 %r\n}}\n"
    );

    let number: String = field("%at", THREAD, offset_of!(ThreadRecord, number));
    let body = format!(
        "{number}%number = load i32, ptr %at\n{}%r = and i64 %number64, {}",
        widen(&["number"]),
        warp_size - 1
    );
    text.define("lane", "i64", "", &body);
}

/// The ways in which a thread's turn ends.
fn waiting(text: &mut IrText) {
    let site: String = field("%at", THREAD, offset_of!(ThreadRecord, site));
    text.define("site", "void", "i32 %site", &format!("{site}store i32 %site, ptr %at"));

    let state: String = field("%state", THREAD, offset_of!(ThreadRecord, wait));
    let mut body = format!("{state}store i32 %wait, ptr %state\n");
    for (index, name) in ["a", "b", "c"].into_iter().enumerate() {
        let offset: usize = offset_of!(ThreadRecord, operands) + 8 * index;
        body += &field(&format!("%{name}.at"), THREAD, offset);
        body += &format!("store i64 %{name}, ptr %{name}.at\n");
    }
    let answer: String = field("%answer", THREAD, offset_of!(ThreadRecord, answer));
    body += &format!("call void @{MEET}()\n{answer}%r = load i64, ptr %answer");
    text.define("await", "i64", "i32 %wait, i64 %a, i64 %b, i64 %c", &body);

    let changed: String = field("%changed", BLOCK, offset_of!(BlockRecord, has_changed_memory));
    text.define("change", "void", "", &format!("{changed}store i32 1, ptr %changed"));

    let body = format!(
        "{}%count = load i32, ptr %polls\n%more = add i32 %count, 1\nstore i32 %more, ptr %polls\n\
         %is_over = icmp uge i32 %count, {POLLS_PER_TURN}\n\
         br i1 %is_over, label %over, label %on, !prof !{{!\"branch_weights\", i32 1, i32 {POLLS_PER_TURN}}}\n\
         over:\n{state}store i32 {}, ptr %state\ncall void @{YIELD}()\nbr label %on\non:",
        field("%polls", BLOCK, offset_of!(BlockRecord, polls)),
        Wait::Busy as u32
    );
    text.define("poll", "void", "", &body);

    let body = format!(
        "%is_for_team = icmp eq i32 %time, {TEAM_PAUSE}\n%wait = select i1 %is_for_team, i32 {}, i32 {}\n\
         {state}store i32 %wait, ptr %state\ncall void @{YIELD}()",
        Wait::Team as u32,
        Wait::Anyone as u32
    );
    for name in PAUSES {
        text.define(name, "void", "i32 %time", &body);
    }
}

fn nvidia(text: &mut IrText) {
    let register = |name: &str| format!("llvm.nvvm.read.ptx.sreg.{name}");
    let converged = CONVERGED_LANES.to_string();
    let lane = ask("%lane", AnswerSource::Lane, NONE);
    for (name, source) in
        [("tid", THREAD_INDEX), ("ntid", BLOCK_SIZE), ("ctaid", BLOCK_INDEX), ("nctaid", GRID_SIZE)]
    {
        for (axis, letter) in ["x", "y", "z"].into_iter().enumerate() {
            text.forward(
                &register(&format!("{name}.{letter}")),
                "i32",
                "",
                "",
                source,
                [&axis.to_string(), "0", "0"],
            );
        }
    }
    text.forward(&register("laneid"), "i32", "", "", AnswerSource::Lane, NONE);
    for (name, result) in [("clock", "i32"), ("clock64", "i64"), ("globaltimer", "i64")] {
        text.forward(&register(name), result, "", "", CLOCK, NONE);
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
            BARRIER,
            ["%id64", "0", is_aligned],
        );
        let operands = ["%id64", "%count64", "0"];
        text.forward(
            &format!("{name}.count"),
            "void",
            "i32 %id, i32 %count",
            &widen(&["id", "count"]),
            BARRIER,
            operands,
        );
    }
    // A block runs on one thread of the host.
    for (scope, among) in [("cta", "syncscope(\"singlethread\")"), ("gl", ""), ("sys", "")] {
        text.define(
            &format!("llvm.nvvm.membar.{scope}"),
            "void",
            "",
            &format!("fence {among} seq_cst"),
        );
    }
    text.define(
        "llvm.nvvm.lg2.approx.f",
        "float",
        "float %x",
        "%r = call float @llvm.log2.f32(float %x)",
    );
    text.forward("llvm.nvvm.activemask", "i32", "", "", BALLOT, [&converged, "1", "0"]);
    text.forward(
        "llvm.nvvm.bar.warp.sync",
        "void",
        "i32 %lanes",
        &widen(&["lanes"]),
        BALLOT,
        ["%lanes64", "1", "0"],
    );

    let (voters, ballot) = ("i32 %lanes, i1 %vote", ["%lanes64", "%vote64", "0"]);
    let vote = |vote: &str| {
        format!(
            "{}%against = xor i1 %vote, true\n%vote64 = zext i1 {vote} to i64\n",
            widen(&["lanes"])
        )
    };
    text.forward("llvm.nvvm.vote.ballot.sync", "i32", voters, &vote("%vote"), BALLOT, ballot);
    for (name, counted, test) in [("any", "%vote", "ne"), ("all", "%against", "eq")] {
        let body = format!(
            "{}{}\n%r = icmp {test} i64 %votes, 0",
            vote(counted),
            ask("%votes", BALLOT, ballot)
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
        for (suffix, ty) in
            [("i32", "i32"), ("f32", "float"), (&*format!("i32{PAIR_SUFFIX}"), "i64")]
        {
            let before = format!(
                "{}{}{lane}\n{segment}\n{wanted}\n\
                 %valid = icmp {test} i64 %wanted, %bound\n%source = select i1 %valid, i64 %wanted, i64 %lane",
                bits_of_value(ty),
                widen(&["lanes", "operand", "limits"])
            );
            let name = format!("llvm.nvvm.shfl.sync.{mode}.{suffix}");
            let parameters = format!("i32 %lanes, {ty} %value, i32 %operand, i32 %limits");
            text.forward(
                &name,
                ty,
                &parameters,
                &before,
                SHUFFLE,
                ["%lanes64", "%value64", "%source"],
            );
        }
    }
}

fn amd(text: &mut IrText, warp_size: u32) {
    let name = |name: &str| format!("llvm.amdgcn.{name}");
    let converged = CONVERGED_LANES.to_string();
    let lane = ask("%lane", AnswerSource::Lane, NONE);

    for (kind, source) in [("workitem", THREAD_INDEX), ("workgroup", BLOCK_INDEX)] {
        for (axis, letter) in ["x", "y", "z"].into_iter().enumerate() {
            text.forward(
                &name(&format!("{kind}.id.{letter}")),
                "i32",
                "",
                "",
                source,
                [&axis.to_string(), "0", "0"],
            );
        }
    }
    let hidden: String = field("%at", BLOCK, offset_of!(BlockRecord, hidden_arguments));
    let body = format!("{hidden}%r = load ptr addrspace(4), ptr %at");
    text.define(&name("implicitarg.ptr"), "ptr addrspace(4)", "", &body);
    dispatch_packet(text);

    text.forward(&name("s.memrealtime"), "i64", "", "", CLOCK, NONE);
    text.forward(&name("s.barrier"), "void", "", "", BARRIER, ["0", "0", "1"]);
    text.forward(&name("wave.barrier"), "void", "", "", BALLOT, [&converged, "1", "0"]);
    text.define(&name("s.waitcnt"), "void", "i32 %counters", "fence seq_cst");

    for ty in ["i32", "i64"] {
        let operands = [&converged, "%vote64", "0"];
        text.forward(
            &name(&format!("ballot.{ty}")),
            ty,
            "i1 %vote",
            "%vote64 = zext i1 %vote to i64",
            BALLOT,
            operands,
        );
    }

    let operands = [&converged, "%value64", "%source"];
    let last = warp_size - 1;
    for (suffix, ty) in [("", "i32"), (PAIR_SUFFIX, "i64")] {
        let by_byte = format!(
            "{}{}%word = lshr i64 %byte64, 2\n%source = and i64 %word, {last}",
            bits_of_value(ty),
            widen(&["byte"])
        );
        let (name, parameters) = (name("ds.bpermute") + suffix, format!("i32 %byte, {ty} %value"));
        text.forward(&name, ty, &parameters, &by_byte, SHUFFLE, operands);
    }

    let integers = ["i1", "i8", "i16", "i32", "i64"].map(|ty| (ty, ty));
    let reals = [("f16", "half"), ("f32", "float"), ("f64", "double")];
    let pointers = [("p0", "ptr"), ("p1", "ptr addrspace(1)"), ("p3", "ptr addrspace(3)")];
    let active = ask("%active", BALLOT, [&converged, "1", "0"]);
    for (suffix, ty) in [&integers[..], &reals, &pointers].concat() {
        let bits: String = bits_of_value(ty);
        let by_lane = format!("{bits}{}%source = and i64 %from64, {last}", widen(&["from"]));
        let parameters = format!("{ty} %value, i32 %from");
        text.forward(
            &name(&format!("readlane.{suffix}")),
            ty,
            &parameters,
            &by_lane,
            SHUFFLE,
            operands,
        );

        let first =
            format!("{bits}{active}\n%source = call i64 @llvm.cttz.i64(i64 %active, i1 false)");
        let parameters = format!("{ty} %value");
        text.forward(
            &name(&format!("readfirstlane.{suffix}")),
            ty,
            &parameters,
            &first,
            SHUFFLE,
            operands,
        );
    }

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
            ask(&format!("%threads{axis}"), BLOCK_SIZE, operands),
            ask(&format!("%blocks{axis}"), GRID_SIZE, operands),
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
