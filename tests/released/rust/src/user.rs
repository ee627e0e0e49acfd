//! Kernels as a user wrote them against the release.

use glam::{Vec3, Vec4};
use half::f16;
use offramp::device::*;
use offramp::kernel;
use rand_core::{RngCore, SeedableRng};

pub const B: usize = 256;

#[kernel]
pub fn saxpy(t: &Thread, a: f32, x: &[f32], mut y: Disjoint<f32>) {
    if let Some(y) = y.own() {
        *y += a * x[t.index().x];
    }
}

#[kernel]
pub fn saxpy_stride(_: &Thread, a: f32, x: &[f32], mut y: Disjoint<f32>) {
    for (at, y) in y.iter_mut() {
        *y += a * x[at.x];
    }
}

#[kernel]
pub fn copy4(t: &Thread, x: &[Vec4], mut y: Disjoint<Vec4>) {
    if let Some(y) = y.own() {
        *y = x[t.index().x] * 2.5;
    }
}

#[inline(always)]
pub fn pull(me: Vec3, other: Vec4) -> Vec3 {
    let d = other.truncate() - me;
    let r = (d.length_squared() + 1e-3).sqrt().recip();
    d * (other.w * r * r * r)
}

#[kernel]
pub fn nbody(t: &Thread, dt: f32, pos: &[Vec4], mut vel: Disjoint<Vec3>) {
    let Some(v) = vel.own() else { return };
    let me = pos[t.index().x].truncate();
    *v += pos.iter().map(|&p| pull(me, p)).sum::<Vec3>() * dt;
}

#[kernel]
pub fn nbody_tiled(
    t: &Thread,
    dt: f32,
    pos: &[Vec4],
    mut vel: Disjoint<Vec3>,
    #[shared] tile: &[[Atomic<f32>; 4]; B],
) {
    let (me, l, mut acc) = (pos[t.index().x].truncate(), t.index_in_block().x, Vec3::ZERO);
    for chunk in pos.chunks(B) {
        for (slot, v) in tile[l].iter().zip(chunk[l].to_array()) {
            slot.store(v);
        }
        t.barrier();
        for p in tile {
            acc += pull(me, Vec4::new(p[0].load(), p[1].load(), p[2].load(), p[3].load()));
        }
        t.barrier();
    }
    *vel.own().unwrap() += acc * dt;
}

#[kernel]
pub fn normalize(t: &Thread, x: &[Vec3], mut y: Disjoint<Vec3>) {
    if let Some(y) = y.own() {
        *y = x[t.index().x].normalize();
    }
}

#[kernel]
pub fn histogram(
    t: &Thread,
    data: &[u8],
    bins: &[Atomic<u32>],
    #[shared] local: &[Atomic<u32>; 256],
) {
    let l = t.index_in_block().x;
    local[l].store(0);
    t.barrier();
    for &v in data.iter().skip(t.index().x).step_by(t.grid_size().x) {
        local[v as usize].fetch_add(1);
    }
    t.barrier();
    bins[l].fetch_add(local[l].load());
}

#[kernel]
pub fn reduce(t: &Thread, x: &[f32], total: &[Atomic<f32>], #[shared] s: &[Atomic<f32>; B]) {
    let l = t.index_in_block().x;
    s[l].store(x.get(t.index().x).copied().unwrap_or(0.0));
    let mut k = B / 2;
    while k > 0 {
        t.barrier();
        if l < k {
            s[l].store(s[l].load() + s[l + k].load());
        }
        k /= 2;
    }
    if l == 0 {
        total[0].fetch_add(s[0].load());
    }
}

// One value per block: `Disjoint` cannot say it, so `sums` is atomic.
#[kernel]
pub fn scan_blocks(
    t: &Thread,
    x: &[u32],
    mut out: Disjoint<u32>,
    sums: &[Atomic<u32>],
    #[shared] s: &[Atomic<u32>; B],
) {
    let l = t.index_in_block().x;
    let own = x.get(t.index().x).copied().unwrap_or(0);
    let mut v = own;
    let mut k = 1;
    while k < B {
        s[l].store(v);
        t.barrier();
        if l >= k {
            v += s[l - k].load();
        }
        t.barrier();
        k *= 2;
    }
    if let Some(o) = out.own() {
        *o = v - own;
    }
    if l == B - 1 {
        sums[t.block_index().x].store(v);
    }
}

#[kernel]
pub fn add_offsets(t: &Thread, offsets: &[u32], mut out: Disjoint<u32>) {
    if let Some(o) = out.own() {
        *o += offsets[t.block_index().x];
    }
}

#[kernel]
pub fn flag(t: &Thread, bit: u32, keys: &[u32], mut out: Disjoint<u32>) {
    if let Some(o) = out.own() {
        *o = !(keys[t.index().x] >> bit) & 1;
    }
}

// A scatter: only 32- and 64-bit numbers can be scattered safely.
#[kernel]
pub fn split(t: &Thread, keys: &[u32], flags: &[u32], places: &[u32], out: &[Atomic<u32>]) {
    let (i, n) = (t.index().x, keys.len());
    if i >= n {
        return;
    }
    let zeros = places[n - 1] + flags[n - 1];
    let to = if flags[i] == 1 { places[i] } else { zeros + i as u32 - places[i] };
    out[to as usize].store(keys[i]);
}

/// # Safety
/// `places` must be the exclusive scan of `flags`.
#[kernel]
pub unsafe fn compact(
    t: &Thread,
    items: &[Vec3],
    flags: &[u32],
    places: &[u32],
    mut out: Disjoint<Vec3>,
) {
    let i = t.index().x;
    if i < items.len() && flags[i] == 1 {
        // SAFETY: a scan gives each flagged item a place of its own.
        unsafe { out.as_mut_ptr().add(places[i] as usize).write(items[i]) }
    }
}

#[kernel]
pub fn stencil(t: &Thread, a: &[f32], mut b: Disjoint<f32>) {
    let (Xyz { x: w, y: h, .. }, Xyz { x, y, .. }) = (b.size(), t.index());
    if x == 0 || y == 0 || x + 1 >= w || y + 1 >= h {
        return;
    }
    let i = y * w + x;
    *b.own().unwrap() = 0.25 * (a[i - 1] + a[i + 1] + a[i - w] + a[i + w]);
}

#[kernel]
pub fn stencil_halo(
    t: &Thread,
    a: &[f32],
    mut b: Disjoint<f32>,
    #[shared] s: &[[Atomic<f32>; 18]; 18],
) {
    let (Xyz { x: w, y: h, .. }, Xyz { x, y, .. }, l, blk) =
        (b.size(), t.index(), t.index_in_block(), t.block_index());
    for k in (l.y * 16 + l.x..18 * 18).step_by(256) {
        let (gx, gy) =
            ((blk.x * 16 + k % 18).wrapping_sub(1), (blk.y * 16 + k / 18).wrapping_sub(1));
        s[k / 18][k % 18].store(if gx < w && gy < h { a[gy * w + gx] } else { 0.0 });
    }
    t.barrier();
    if x == 0 || y == 0 || x + 1 >= w || y + 1 >= h {
        return;
    }
    let (i, j) = (l.y + 1, l.x + 1);
    *b.own().unwrap() =
        0.25 * (s[i][j - 1].load() + s[i][j + 1].load() + s[i - 1][j].load() + s[i + 1][j].load());
}

#[kernel]
pub fn spmv(t: &Thread, rows: &[u32], cols: &[u32], vals: &[f64], x: &[f64], mut y: Disjoint<f64>) {
    let Some(y) = y.own() else { return };
    let r = t.index().x;
    let span = rows[r] as usize..rows[r + 1] as usize;
    *y = cols[span.clone()].iter().zip(&vals[span]).map(|(&c, v)| v * x[c as usize]).sum();
}

// A warp for each row: lane 0 cannot own y[row], so `y` is atomic.
#[kernel]
pub fn spmv_warp(
    t: &Thread,
    rows: &[u32],
    cols: &[u32],
    vals: &[f64],
    x: &[f64],
    y: &[Atomic<f64>],
) {
    let (w, r) = (t.warp_size(), t.index().x / t.warp_size());
    if r >= y.len() {
        return;
    }
    let mut sum = 0.0;
    for k in (rows[r] as usize + t.lane()..rows[r + 1] as usize).step_by(w) {
        sum += vals[k] * x[cols[k] as usize];
    }
    let mut d = w / 2;
    while d > 0 {
        sum += t.shuffle_down(sum, d);
        d /= 2;
    }
    if t.lane() == 0 {
        y[r].store(sum);
    }
}

// A thread for each row. The trick: grid [1, rows] over a shape [cols, rows] makes iter_mut walk the row.
#[kernel]
pub fn softmax_thread(t: &Thread, x: &[f32], mut y: Disjoint<f32>) {
    let (n, r) = (y.size().x, t.index().y);
    if r >= y.size().y {
        return;
    }
    let row = &x[r * n..][..n];
    let max = row.iter().fold(f32::MIN, |a, &b| a.max(b));
    let mut sum = 0.0;
    for (at, y) in y.iter_mut() {
        *y = (row[at.x] - max).exp();
        sum += *y;
    }
    for (_, y) in y.iter_mut() {
        *y /= sum;
    }
}

fn block_all(t: &Thread, mut v: f32, s: &[Atomic<f32>; 32], op: impl Fn(f32, f32) -> f32) -> f32 {
    let (w, l) = (t.warp_size(), t.index_in_block().x);
    let mut d = w / 2;
    while d > 0 {
        v = op(v, t.shuffle(v, t.lane() ^ d));
        d /= 2;
    }
    t.barrier();
    if t.lane() == 0 {
        s[l / w].store(v);
    }
    t.barrier();
    s[..t.block_size().x / w].iter().map(Atomic::load).reduce(op).unwrap()
}

// A block for each row: grid [1, rows] of blocks [B, 1].
#[kernel]
pub fn softmax_block(t: &Thread, x: &[f32], mut y: Disjoint<f32>, #[shared] s: &[Atomic<f32>; 32]) {
    let (n, r) = (y.size().x, t.index().y);
    let row = &x[r * n..][..n];
    let max = block_all(
        t,
        row.iter().skip(t.index().x).step_by(B).fold(f32::MIN, |a, &b| a.max(b)),
        s,
        f32::max,
    );
    let mut sum = 0.0;
    for (at, y) in y.iter_mut() {
        *y = (row[at.x] - max).exp();
        sum += *y;
    }
    let sum = block_all(t, sum, s, |a, b| a + b);
    for (_, y) in y.iter_mut() {
        *y /= sum;
    }
}

#[kernel]
pub fn transpose(
    t: &Thread,
    a: &[f32],
    mut b: Disjoint<f32>,
    #[shared] s: &[[Atomic<f32>; 17]; 16],
) {
    let (l, blk, w) = (t.index_in_block(), t.block_index(), b.size().y);
    s[l.y][l.x].store(a[(blk.x * 16 + l.y) * w + blk.y * 16 + l.x]);
    t.barrier();
    *b.own().unwrap() = s[l.x][l.y].load();
}

#[kernel]
pub fn matmul(
    t: &Thread,
    a: &[f32],
    b: &[f32],
    mut c: Disjoint<f32>,
    #[shared] sa: &[[Atomic<f32>; 16]; 16],
    #[shared] sb: &[[Atomic<f32>; 16]; 16],
) {
    let (n, l, g, mut acc) = (c.size().x, t.index_in_block(), t.index(), 0.0);
    for k0 in (0..n).step_by(16) {
        sa[l.y][l.x].store(a[g.y * n + k0 + l.x]);
        sb[l.y][l.x].store(b[(k0 + l.y) * n + g.x]);
        t.barrier();
        for k in 0..16 {
            acc += sa[l.y][k].load() * sb[k][l.x].load();
        }
        t.barrier();
    }
    *c.own().unwrap() = acc;
}

pub fn hits(seed: u64, n: u32) -> u64 {
    let mut rng = rand_xoshiro::Xoshiro128PlusPlus::seed_from_u64(seed);
    let mut f = || (rng.next_u32() >> 8) as f32 / (1 << 24) as f32;
    (0..n)
        .filter(|_| {
            let (x, y) = (f(), f());
            x * x + y * y < 1.0
        })
        .count() as u64
}

#[kernel]
pub fn monte_carlo(t: &Thread, n: u32, total: &[Atomic<u64>]) {
    total[0].fetch_add(hits(t.index().x as u64, n));
}

pub fn gelu<T: num_traits::Float>(x: T) -> T {
    let c = |v: f64| T::from(v).unwrap();
    c(0.5) * x * (T::one() + (c(0.7978845608) * (x + c(0.044715) * x * x * x)).tanh())
}

macro_rules! gelus { ($($name:ident $t:ty),*) => {$(
    #[kernel]
    pub fn $name(_: &Thread, mut y: Disjoint<$t>) { if let Some(y) = y.own() { *y = gelu(*y); } }
)*}}
gelus!(gelu32 f32, gelu64 f64);

#[kernel]
pub fn axpy16(t: &Thread, a: f16, x: &[f16], mut y: Disjoint<f16>) {
    if let Some(y) = y.own() {
        *y = a * x[t.index().x] + *y;
    }
}

#[kernel]
pub fn sine(_: &Thread, mut y: Disjoint<f32>) {
    if let Some(y) = y.own() {
        *y = y.sin();
    }
}

#[kernel]
pub fn expo(_: &Thread, mut y: Disjoint<f32>) {
    if let Some(y) = y.own() {
        *y = y.exp();
    }
}

#[kernel]
pub fn mul128(_: &Thread, m: u64, mut y: Disjoint<u64>) {
    if let Some(y) = y.own() {
        *y = (*y as u128 * *y as u128 % m as u128) as u64;
    }
}

#[kernel]
pub fn fmod(_: &Thread, m: f32, mut y: Disjoint<f32>) {
    if let Some(y) = y.own() {
        *y %= m;
    }
}
