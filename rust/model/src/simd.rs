//! Vector instructions, chosen at run time.

/// Runs `work` compiled for the widest vector instructions that this processor has.
///
/// That reaches only what is inlined, so mark the closure and its callees `#[inline(always)]`.
/// A closure handed straight to `pulp` is inferred as `FnMut` and called through a shim that the
/// compiler may leave out of line, without the instructions. The `FnOnce` bound prevents that.
#[inline(always)]
pub fn run_vectorized<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}
