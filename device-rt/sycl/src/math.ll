; Math. `${MATH}` names the function of the target's library, and the rest is built on those.
;
; AdaptiveCpp renames C's functions to these too, and keeps their signatures. Where that differs from
; the builtin's own, a second definition ends in `.std`.

; let REALS = float,f32,f double,f64,

; for F in acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp10 exp2 expm1 lgamma log log10 log1p log2 logb sin sinh tan tanh tgamma
; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_${F}_${W}(${T} %x) {
  %r = call ${T} @${MATH}(${T} %x)
  ret ${T} %r
}
declare ${T} @${MATH}(${T}) nounwind willreturn memory(none)

; for F,Y in atan2,${T} fdim,${T} fmod,${T} hypot,${T} nextafter,${T} pow,${T} remainder,${T} scalbn,i32
; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_${F}_${W}(${T} %x, ${Y} %y) {
  %r = call ${T} @${MATH}(${T} %x, ${Y} %y)
  ret ${T} %r
}
declare ${T} @${MATH}(${T}, ${Y}) nounwind willreturn memory(none)

; for F in ilogb
; for T,W,f in ${REALS}
define i32 @__acpp_sscp_ilogb_${W}.std(${T} %x) {
  %r = call i32 @${MATH}(${T} %x)
  ret i32 %r
}
declare i32 @${MATH}(${T}) nounwind willreturn memory(none)

; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_ilogb_${W}(${T} %x) {
  %exponent = call i32 @__acpp_sscp_ilogb_${W}.std(${T} %x)
  %r = sitofp i32 %exponent to ${T}
  ret ${T} %r
}

; for F,INTRINSIC in ceil,ceil fabs,fabs floor,floor rint,rint nearbyint,rint round,round sqrt,sqrt trunc,trunc
; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_${F}_${W}(${T} %x) {
  %r = call ${T} @llvm.${INTRINSIC}.${W}(${T} %x)
  ret ${T} %r
}

; for F,INTRINSIC in copysign,copysign fmax,maxnum fmin,minnum
; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_${F}_${W}(${T} %x, ${T} %y) {
  %r = call ${T} @llvm.${INTRINSIC}.${W}(${T} %x, ${T} %y)
  ret ${T} %r
}

; for F,INTRINSIC in fma,fma mad,fmuladd
; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_${F}_${W}(${T} %x, ${T} %y, ${T} %z) {
  %r = call ${T} @llvm.${INTRINSIC}.${W}(${T} %x, ${T} %y, ${T} %z)
  ret ${T} %r
}

; for F,ROUNDING in lrint,rint llrint,rint lround,round llround,round
; for T,W,f in ${REALS}
define i64 @__acpp_sscp_${F}_${W}(${T} %x) {
  %whole = call ${T} @llvm.${ROUNDING}.${W}(${T} %x)
  %r = call i64 @llvm.fptosi.sat.i64.${W}(${T} %whole)
  ret i64 %r
}

; for F in cos exp exp2 exp10 log log2 log10 rsqrt sin sqrt tan
; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_native_${F}_${W}(${T} %x) {
  %r = call ${T} @__acpp_sscp_${F}_${W}(${T} %x)
  ret ${T} %r
}

; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_native_divide_${W}(${T} %x, ${T} %y) {
  %r = fdiv ${T} %x, %y
  ret ${T} %r
}

; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_native_recip_${W}(${T} %x) {
  %r = fdiv ${T} 1.0, %x
  ret ${T} %r
}

; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_rsqrt_${W}(${T} %x) {
  %root = call ${T} @llvm.sqrt.${W}(${T} %x)
  %r = fdiv ${T} 1.0, %root
  ret ${T} %r
}

; let PI = float,f32,0x400921FB60000000 double,f64,0x400921FB54442D18

; for F in acos asin atan
; for T,W,VALUE in ${PI}
define ${T} @__acpp_sscp_${F}pi_${W}(${T} %x) {
  %angle = call ${T} @__acpp_sscp_${F}_${W}(${T} %x)
  %r = fdiv ${T} %angle, ${VALUE}
  ret ${T} %r
}

; for T,W,VALUE in ${PI}
define ${T} @__acpp_sscp_atan2pi_${W}(${T} %y, ${T} %x) {
  %angle = call ${T} @__acpp_sscp_atan2_${W}(${T} %y, ${T} %x)
  %r = fdiv ${T} %angle, ${VALUE}
  ret ${T} %r
}

; The argument is folded exactly to within a quarter turn, so whole and half turns give exact zeros.
; for T,W,VALUE in ${PI}
define ${T} @__acpp_sscp_sinpi_${W}(${T} %x) {
  %turn = call ${T} @__acpp_sscp_remainder_${W}(${T} %x, ${T} 2.0)
  %size = call ${T} @llvm.fabs.${W}(${T} %turn)
  %rest = fsub ${T} 1.0, %size
  %folded = call ${T} @llvm.minnum.${W}(${T} %size, ${T} %rest)
  %angle = fmul ${T} %folded, ${VALUE}
  %sine = call ${T} @__acpp_sscp_sin_${W}(${T} %angle)
  %r = call ${T} @llvm.copysign.${W}(${T} %sine, ${T} %turn)
  ret ${T} %r
}

; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_cospi_${W}(${T} %x) {
  %turn = call ${T} @__acpp_sscp_remainder_${W}(${T} %x, ${T} 2.0)
  %size = call ${T} @llvm.fabs.${W}(${T} %turn)
  %shifted = fsub ${T} 0.5, %size
  %r = call ${T} @__acpp_sscp_sinpi_${W}(${T} %shifted)
  ret ${T} %r
}

; for T,W,f in ${REALS}
define void @__acpp_sscp_sincos_${W}(${T} %x, ptr %sine, ptr %cosine) {
  %s = call ${T} @__acpp_sscp_sin_${W}(${T} %x)
  %c = call ${T} @__acpp_sscp_cos_${W}(${T} %x)
  store ${T} %s, ptr %sine
  store ${T} %c, ptr %cosine
  ret void
}

; for F in powr native_powr
; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_${F}_${W}(${T} %x, ${T} %y) {
  %power = call ${T} @__acpp_sscp_pow_${W}(${T} %x, ${T} %y)
  %is.defined = fcmp oge ${T} %x, 0.0
  %r = select i1 %is.defined, ${T} %power, ${T} 0x7FF8000000000000
  ret ${T} %r
}

; A large `n` loses its parity as a real, so the sign is set apart.
; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_pown_${W}(${T} %x, i32 %n) {
  %y = sitofp i32 %n to ${T}
  %size = call ${T} @llvm.fabs.${W}(${T} %x)
  %power = call ${T} @__acpp_sscp_pow_${W}(${T} %size, ${T} %y)
  %signed = call ${T} @llvm.copysign.${W}(${T} %power, ${T} %x)
  %is.odd = trunc i32 %n to i1
  %r = select i1 %is.odd, ${T} %signed, ${T} %power
  ret ${T} %r
}

; for T,W,I in float,f32,i32 double,f64,i64
define ${T} @__acpp_sscp_rootn_${W}(${T} %x, ${I} %n) {
  %degree = sitofp ${I} %n to ${T}
  %y = fdiv ${T} 1.0, %degree
  %size = call ${T} @llvm.fabs.${W}(${T} %x)
  %root = call ${T} @__acpp_sscp_pow_${W}(${T} %size, ${T} %y)
  %signed = call ${T} @llvm.copysign.${W}(${T} %root, ${T} %x)
  %is.positive = fcmp oge ${T} %x, 0.0
  %has.degree = icmp ne ${I} %n, 0
  %exists = and i1 %is.positive, %has.degree
  %even = select i1 %exists, ${T} %root, ${T} 0x7FF8000000000000
  %is.odd = trunc ${I} %n to i1
  %r = select i1 %is.odd, ${T} %signed, ${T} %even
  ret ${T} %r
}

; for NAME,T,W in f32,float,f32 f64.std,double,f64
define ${T} @__acpp_sscp_ldexp_${NAME}(${T} %x, i32 %n) {
  %r = call ${T} @__acpp_sscp_scalbn_${W}(${T} %x, i32 %n)
  ret ${T} %r
}

define double @__acpp_sscp_ldexp_f64(double %x, i64 %n) {
  %above = call i64 @llvm.smax.i64(i64 %n, i64 -65536)
  %within = call i64 @llvm.smin.i64(i64 %above, i64 65536)
  %narrow = trunc i64 %within to i32
  %r = call double @__acpp_sscp_scalbn_f64(double %x, i32 %narrow)
  ret double %r
}

; C's callers lend four bytes for the exponent. SYCL's lend eight for a double, and read an `int`.
; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_frexp_${W}(${T} %x, ptr %exponent) {
  %is.ordinary = call i1 @llvm.is.fpclass.${W}(${T} %x, i32 408)
  %log = call i32 @__acpp_sscp_ilogb_${W}.std(${T} %x)
  %above = add i32 %log, 1
  %n = select i1 %is.ordinary, i32 %above, i32 0
  store i32 %n, ptr %exponent
  %down = sub i32 0, %n
  %r = call ${T} @__acpp_sscp_scalbn_${W}(${T} %x, i32 %down)
  ret ${T} %r
}

; The gamma function is negative where the floor of a negative `x` is odd. The sign is an `int`, too.
; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_lgamma_r_${W}(${T} %x, ptr %sign) {
  %sine = call ${T} @__acpp_sscp_sinpi_${W}(${T} %x)
  %is.left = fcmp olt ${T} %x, 0.0
  %is.odd = fcmp olt ${T} %sine, 0.0
  %is.negative = and i1 %is.left, %is.odd
  %value = select i1 %is.negative, i32 -1, i32 1
  store i32 %value, ptr %sign
  %r = call ${T} @__acpp_sscp_lgamma_${W}(${T} %x)
  ret ${T} %r
}

; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_modf_${W}(${T} %x, ptr %whole) {
  %integer = call ${T} @llvm.trunc.${W}(${T} %x)
  store ${T} %integer, ptr %whole
  %rest = fsub ${T} %x, %integer
  %is.whole = fcmp oeq ${T} %x, %integer
  %part = select i1 %is.whole, ${T} 0.0, ${T} %rest
  %r = call ${T} @llvm.copysign.${W}(${T} %part, ${T} %x)
  ret ${T} %r
}

; for T,W,BELOW_ONE in float,f32,0x3FEFFFFFE0000000 double,f64,0x3FEFFFFFFFFFFFFF
define ${T} @__acpp_sscp_fract_${W}(${T} %x, ptr %whole) {
  %integer = call ${T} @llvm.floor.${W}(${T} %x)
  store ${T} %integer, ptr %whole
  %rest = fsub ${T} %x, %integer
  %is.whole = fcmp oeq ${T} %x, %integer
  %part = select i1 %is.whole, ${T} 0.0, ${T} %rest
  %is.rounded = fcmp oge ${T} %part, 1.0
  %r = select i1 %is.rounded, ${T} ${BELOW_ONE}, ${T} %part
  ret ${T} %r
}

; for F,TEST in max,ogt min,olt
; for T,W,f in ${REALS}
define ${T} @__acpp_sscp_${F}mag_${W}(${T} %x, ${T} %y) {
  %a = call ${T} @llvm.fabs.${W}(${T} %x)
  %b = call ${T} @llvm.fabs.${W}(${T} %y)
  %is.x = fcmp ${TEST} ${T} %a, %b
  %is.y = fcmp ${TEST} ${T} %b, %a
  %tied = call ${T} @llvm.${F}num.${W}(${T} %x, ${T} %y)
  %other = select i1 %is.y, ${T} %y, ${T} %tied
  %r = select i1 %is.x, ${T} %x, ${T} %other
  ret ${T} %r
}

; for F,CLASSES in isnan,3 isinf,516 isfinite,504 isnormal,264
; for T,W,f in ${REALS}
define i32 @__acpp_sscp_${F}_${W}(${T} %x) {
  %is = call i1 @llvm.is.fpclass.${W}(${T} %x, i32 ${CLASSES})
  %r = zext i1 %is to i32
  ret i32 %r
}

; for T,W,I in float,f32,i32 double,f64,i64
define i32 @__acpp_sscp_signbit_${W}(${T} %x) {
  %bits = bitcast ${T} %x to ${I}
  %is = icmp slt ${I} %bits, 0
  %r = zext i1 %is to i32
  ret i32 %r
}

; for F in add sub mul div
define i16 @__acpp_sscp_half_${F}(i16 %x, i16 %y) {
  %a = bitcast i16 %x to half
  %b = bitcast i16 %y to half
  %value = f${F} half %a, %b
  %r = bitcast half %value to i16
  ret i16 %r
}

; for F,TEST in lt,olt lte,ole gt,ogt gte,oge
define i1 @__acpp_sscp_half_${F}(i16 %x, i16 %y) {
  %a = bitcast i16 %x to half
  %b = bitcast i16 %y to half
  %r = fcmp ${TEST} half %a, %b
  ret i1 %r
}

; for W in s32 u32
define i32 @__acpp_sscp_mul24_${W}(i32 %x, i32 %y) {
  %r = mul i32 %x, %y
  ret i32 %r
}

; for F,INTRINSIC in clz,ctlz ctz,cttz
; for BITS in 8 16 32 64
define i${BITS} @__acpp_sscp_${F}_u${BITS}(i${BITS} %x) {
  %r = call i${BITS} @llvm.${INTRINSIC}.i${BITS}(i${BITS} %x, i1 false)
  ret i${BITS} %r
}

; for BITS in 8 16 32 64
define i${BITS} @__acpp_sscp_popcount_u${BITS}(i${BITS} %x) {
  %r = call i${BITS} @llvm.ctpop.i${BITS}(i${BITS} %x)
  ret i${BITS} %r
}
