//! Random variates for a chain. They use `libm`, so the stream is identical on every platform.

use rand::{Rng, RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

pub struct ChainRng {
    generator: Xoshiro256PlusPlus,
    /// The second variate of the polar method's last pair.
    cached_normal: Option<f64>,
}

impl ChainRng {
    pub fn new(seed: u64) -> Self {
        Self { generator: Xoshiro256PlusPlus::seed_from_u64(seed), cached_normal: None }
    }

    #[inline(always)]
    pub fn sample_bytes<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        for word in bytes.as_chunks_mut::<8>().0 {
            *word = self.generator.next_u64().to_le_bytes();
        }
        bytes
    }

    pub fn sample_index(&mut self, end: usize) -> usize {
        self.generator.random_range(..end)
    }

    /// Uniform on `[0, 1)`.
    #[inline(always)]
    pub fn sample_uniform(&mut self) -> f64 {
        self.generator.random()
    }

    /// Draws an index with probability proportional to `weights`.
    pub fn choose_index(&mut self, weights: &[f32]) -> usize {
        let mut remaining_weight = self.sample_uniform() as f32 * weights.iter().sum::<f32>();
        let mut last_index = 0;
        for (index, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0) {
            (last_index, remaining_weight) = (index, remaining_weight - weight);
            if remaining_weight < 0.0 {
                break;
            }
        }
        last_index
    }

    /// Standard normal, by Marsaglia's polar method.
    pub fn sample_normal(&mut self) -> f64 {
        self.cached_normal.take().unwrap_or_else(|| {
            loop {
                let [x, y] = [(); 2].map(|()| 2.0 * self.sample_uniform() - 1.0);
                let radius2 = x * x + y * y;
                if radius2 < 1.0 && radius2 > 0.0 {
                    let scale = (-2.0 * libm::log(radius2) / radius2).sqrt();
                    self.cached_normal = Some(y * scale);
                    break x * scale;
                }
            }
        })
    }

    /// Standard normal truncated to values above `bound`, by rejection sampling.
    pub fn sample_normal_above(&mut self, bound: f64) -> f64 {
        loop {
            let (draw, is_accepted) = if bound < 0.0 {
                let draw = self.sample_normal();
                (draw, draw > bound)
            } else if bound < 1.0 {
                let draw = self.sample_normal().abs();
                (draw, draw > bound)
            } else {
                // In the tail, normal proposals are mostly rejected, so use Rayleigh proposals.
                let draw = (bound * bound - 2.0 * libm::log(1.0 - self.sample_uniform())).sqrt();
                (draw, self.sample_uniform() * draw < bound)
            };
            if is_accepted {
                return draw;
            }
        }
    }

    /// Gamma with unit scale, by Marsaglia and Tsang's method, whose `d` is `shape - 1/3`.
    pub fn sample_gamma(&mut self, shape: f64) -> f64 {
        if shape < 1.0 {
            let gamma = self.sample_gamma(shape + 1.0);
            return gamma * libm::pow(1.0 - self.sample_uniform(), shape.recip());
        }
        let d = shape - 1.0 / 3.0;
        loop {
            let normal = self.sample_normal();
            let root = 1.0 + normal / (9.0 * d).sqrt();
            let cube = root * root * root;
            let ln_ratio = normal * normal / 2.0 + d * (1.0 - cube + libm::log(cube));
            if root > 0.0 && libm::log(self.sample_uniform()) < ln_ratio {
                return d * cube;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::normal::{compute_cdf, compute_pdf};

    const N_DRAWS: usize = 100_000;

    fn assert_moments(mut draw: impl FnMut() -> f64, mean: f64, variance: f64) {
        let z: Vec<f64> = (0..N_DRAWS).map(|_| (draw() - mean) / variance.sqrt()).collect();
        assert!((z.iter().sum::<f64>() / N_DRAWS as f64).abs() < 0.015);
        assert!((z.iter().map(|x| x * x).sum::<f64>() / N_DRAWS as f64 - 1.0).abs() < 0.06);
    }

    #[test]
    fn truncated_normal_moments_match_theory() {
        let mut rng = ChainRng::new(0);
        for bound in [-9.0, -0.5, 0.0, 0.9, 1.0, 6.0] {
            let mean = compute_pdf(bound) / compute_cdf(-bound);
            assert_moments(|| rng.sample_normal_above(bound), mean, 1.0 + mean * (bound - mean));
        }
    }

    #[test]
    fn gamma_moments_match_theory() {
        let mut rng = ChainRng::new(0);
        for shape in [0.5, 1.0, 3.5, 1e6] {
            assert_moments(|| rng.sample_gamma(shape), shape, shape);
        }
    }
}
