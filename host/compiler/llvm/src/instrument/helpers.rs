//! The functions that instrumented code calls, as LLVM text. All are inlined.

use offramp_core::check::shadow::Taint;
use offramp_jit::checked::{HOOKS, Hook};

use crate::Result;
use crate::ir::{Builder, GLOBAL_MEMORY, IrModule, Opcode, Type, Value};

pub(super) const PREFIX: &str = "check.";

/// Takes the hook, a site of the image, and the hook's three words.
pub(super) const ASK: &str = "check.ask";

/// A call of `hook`, for LLVM text.
pub(super) fn ask(hook: Hook, site: &str, [a, b, c]: [&str; 3]) -> String {
    format!("call {{ptr, i64}} @{ASK}(i64 {}, i32 {site}, ptr {a}, ptr {b}, i64 {c})", hook as u32)
}

fn definitions() -> String {
    let (hooks, count) = (HOOKS.to_string_lossy(), Hook::COUNT);
    let table = format!("ptr addrspace({GLOBAL_MEMORY}) @{hooks}");
    let (set, partial, computed) = (Taint::SET, Taint::PARTIAL, Taint::COMPUTED);
    let (named, site_shift, detail_shift) =
        (Taint::SET | Taint::LOCAL | Taint::NAMED, Taint::SITE_SHIFT, Taint::DETAIL_SHIFT);
    let if_set = format!(
        "%bit = and i64 %taint, {set}\n%is = icmp ne i64 %bit, 0\n%word = inttoptr i64 %taint to ptr\n\
         br i1 %is, label %tainted, label %clean, !prof !0"
    );
    let used = ask(Hook::Used, "%site", ["%word", "null", "0"]);
    let stored = ask(Hook::Stored, "%site", ["%word", "null", "0"]);
    let outside = ask(Hook::Outside, "%site", ["%at", "%count", "%size"]);

    format!(
        "@{hooks} = protected addrspace({GLOBAL_MEMORY}) externally_initialized global [{} x i64] zeroinitializer

        define i32 @check.site(i32 %own) alwaysinline {{
          %slot = getelementptr i64, {table}, i64 {count}
          %first = load i32, ptr addrspace({GLOBAL_MEMORY}) %slot, !invariant.load !{{}}
          %site = add i32 %first, %own
          ret i32 %site
        }}
        define {{ptr, i64}} @{ASK}(i64 %hook, i32 %own, ptr %a, ptr %b, i64 %c) alwaysinline {{
          %slot = getelementptr i64, {table}, i64 %hook
          %function = load ptr, ptr addrspace({GLOBAL_MEMORY}) %slot, !invariant.load !{{}}
          %site = call i32 @check.site(i32 %own)
          %answer = call {{ptr, i64}} %function(i32 %site, ptr %a, ptr %b, i64 %c) nounwind
          ret {{ptr, i64}} %answer
        }}
        define void @check.used(i32 %site, i64 %taint) alwaysinline {{
          {if_set}
        tainted:
          {used}
          ret void
        clean:
          ret void
        }}
        define i8 @check.stored(i32 %site, i64 %taint) alwaysinline {{
          {if_set}
        tainted:
          %answer = {stored}
          %wide = extractvalue {{ptr, i64}} %answer, 1
          %state = trunc i64 %wide to i8
          ret i8 %state
        clean:
          ret i8 0
        }}
        define void @check.within(i32 %site, i64 %offset, i64 %len, i64 %size) alwaysinline {{
          %last = sub i64 %size, %len
          %is.long = icmp ugt i64 %len, %size
          %is.far = icmp ugt i64 %offset, %last
          %is.either = or i1 %is.long, %is.far
          %touches = icmp ne i64 %len, 0
          %is = and i1 %is.either, %touches
          br i1 %is, label %outside, label %inside, !prof !0
        outside:
          %at = inttoptr i64 %offset to ptr
          %count = inttoptr i64 %len to ptr
          {outside}
          unreachable
        inside:
          ret void
        }}
        define i64 @check.named(i32 %own, i64 %offset, i1 %is.clean, i1 %is.whole) alwaysinline {{
          %site = call i32 @check.site(i32 %own)
          %wide = zext i32 %site to i64
          %low = shl i64 %wide, {site_shift}
          %high = shl i64 %offset, {detail_shift}
          %place = or i64 %low, %high
          %flags = select i1 %is.whole, i64 {named}, i64 {}
          %tainted = or i64 %place, %flags
          %taint = select i1 %is.clean, i64 0, i64 %tainted
          ret i64 %taint
        }}
        define i64 @check.either(i64 %one, i64 %other) alwaysinline {{
          %bit = and i64 %one, {set}
          %is = icmp ne i64 %bit, 0
          %taint = select i1 %is, i64 %one, i64 %other
          ret i64 %taint
        }}
        define i64 @check.unless_partial(i64 %given) alwaysinline {{
          %bit = and i64 %given, {partial}
          %is = icmp ne i64 %bit, 0
          %taint = select i1 %is, i64 0, i64 %given
          ret i64 %taint
        }}
        define i64 @check.if_computed(i64 %given) alwaysinline {{
          %bit = and i64 %given, {computed}
          %is = icmp ne i64 %bit, 0
          %taint = select i1 %is, i64 %given, i64 0
          ret i64 %taint
        }}
        !0 = !{{!\"branch_weights\", i32 1, i32 100000}}
        ",
        count + 1,
        named | partial,
    )
}

pub(super) struct Helpers {
    ask: Value,
    /// Takes a site and a taint.
    pub(super) used: Value,
    /// Takes a site and a taint, and gives the state of the bytes that the value goes into.
    pub(super) stored: Value,
    /// Takes a site, and an access's offset and length in a variable of this size.
    pub(super) within: Value,
    /// Makes a taint of a site, an offset, whether no byte is unfilled, and whether all are.
    pub(super) named: Value,
    /// The first of two taints that is set.
    pub(super) either: Value,
    pub(super) unless_partial: Value,
    pub(super) if_computed: Value,
}

pub(super) fn word(value: u64) -> Value {
    Type::integer(64).constant(value)
}

/// An unsigned integer as a word.
pub(super) fn widen(builder: Builder, integer: Value) -> Value {
    match integer.type_of() == Type::integer(64) {
        true => integer,
        false => builder.cast(Opcode::ZERO_EXTEND, integer, Type::integer(64)),
    }
}

impl Helpers {
    pub(super) fn link_into(module: IrModule) -> Result<Self> {
        module.link(module.parse_companion(&definitions())?)?;
        let find = |name: &str| {
            module.function(&format!("{PREFIX}{name}")).ok_or("the checker's helpers are missing")
        };
        Ok(Self {
            ask: find("ask")?,
            used: find("used")?,
            stored: find("stored")?,
            within: find("within")?,
            named: find("named")?,
            either: find("either")?,
            unless_partial: find("unless_partial")?,
            if_computed: find("if_computed")?,
        })
    }

    /// Calls a hook with up to three words. Pointers stay pointers, since AMD's have 32 bits until the
    /// code is retargeted.
    pub(super) fn ask(&self, builder: Builder, hook: Hook, site: Value, words: &[Value]) -> Value {
        let pointer = |index: usize| match words.get(index) {
            Some(&it) if it.type_of().is_pointer() => builder.cast_pointer(it, Type::pointer()),
            Some(&it) => builder.cast(Opcode::INT_TO_POINTER, widen(builder, it), Type::pointer()),
            None => Type::pointer().zero(),
        };
        let last: Value = words.get(2).map_or(word(0), |&it| widen(builder, it));
        builder.call(self.ask, &[word(hook as u64), site, pointer(0), pointer(1), last])
    }
}
