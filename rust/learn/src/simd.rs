//! Fixed-width loops that the compiler turns into vector instructions.
//!
//! All of it must be inlined into [`PairIndex::search`](crate::pairs::PairIndex::search), which
//! selects the instruction set at run time. Each lane does plain `f64` arithmetic, so every set
//! gives the same bits.

pub const LANES: usize = 16;

pub type Lanes = [f64; LANES];

/// One bit per lane.
pub type Mask = u32;

#[inline(always)]
pub fn build_lanes<T: Copy + Default>(value: impl Fn(usize) -> T) -> [T; LANES] {
    let mut values = [T::default(); LANES];
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
    values
}

#[inline(always)]
pub fn build_mask(predicate: impl Fn(usize) -> bool) -> Mask {
    let flags = build_lanes(|lane| if predicate(lane) { u8::MAX } else { 0 });
    // Without the intrinsic, the compiler extracts the lanes and sets the bits one by one.
    #[cfg(target_arch = "x86_64")]
    if let Some(sse2) = pulp::core_arch::x86::Sse2::try_new() {
        return sse2._mm_movemask_epi8(pulp::cast(flags)) as Mask;
    }
    (0..LANES).fold(0, |mask, lane| mask | Mask::from(flags[lane] & 1) << lane)
}

/// The lanes of a mask, in ascending order.
#[inline(always)]
pub fn iter_set_lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// [`LANES`] values from `start` on, in a list built by [`collect_padded`].
#[inline(always)]
pub fn load_lanes<T>(values: &[T], start: usize) -> &[T; LANES] {
    values[start..].first_chunk().expect("lists of points are padded")
}

/// Appends padding, so that [`load_lanes`] is in bounds at the last value.
pub fn collect_padded<T: Default + Clone>(values: impl Iterator<Item = T>) -> Vec<T> {
    values.chain(std::iter::repeat_n(T::default(), LANES)).collect()
}

/// One instruction, unlike `f64::min`, which also looks for NaN.
#[inline(always)]
pub fn min(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline(always)]
pub fn max(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// How far a value lies from the nearest point of a range.
#[inline(always)]
pub fn min_distance_to_range(value: f64, [low, high]: [f64; 2]) -> f64 {
    max(max(low - value, value - high), 0.0)
}

/// How far a value lies from the farthest point of a range.
#[inline(always)]
pub fn max_distance_to_range(value: f64, [low, high]: [f64; 2]) -> f64 {
    max(value - low, high - value)
}
