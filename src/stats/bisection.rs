//! Root finding by bisection.

/// Halves the interval `bounds` `n_steps` times. `is_below(x)` is whether `x` is below the root.
pub fn bisect(mut bounds: [f64; 2], n_steps: usize, is_below: impl Fn(f64) -> bool) -> [f64; 2] {
    for _ in 0..n_steps {
        let midpoint = f64::midpoint(bounds[0], bounds[1]);
        bounds[usize::from(!is_below(midpoint))] = midpoint;
    }
    bounds
}
