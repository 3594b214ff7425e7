//! Accumulators for posterior means.

use super::conditional::FullConditional;
use super::prior::{BACKGROUND, CODING_INDEX, N_COMPONENTS};

/// One SNP's full conditionals, summed over visits. These Rao-Blackwellized estimates have far
/// lower variance than means of the draws.
#[derive(Clone, Copy, Default)]
pub struct PosteriorSums {
    weight: f32,
    /// The effects of one and of two minor alleles, relative to none.
    effects: [f32; 2],
    /// The posterior inclusion probability (PIP) of a foreground effect, by coding.
    pips: [f32; 3],
}

impl PosteriorSums {
    /// Adds a visit with the importance `weight`, in sweeps. `odds` is summed over components.
    #[inline(always)]
    pub fn add_visit(&mut self, conditional: &FullConditional, odds: f32, weight: f32) {
        let mut pips = [0.0; 3];
        let mut effects = [conditional.odds[BACKGROUND] * conditional.means[BACKGROUND], 0.0, 0.0];
        for component in 1..N_COMPONENTS {
            let odds = conditional.odds[component];
            pips[CODING_INDEX[component]] += odds;
            effects[CODING_INDEX[component]] += odds * conditional.means[component];
        }
        let scale = weight / (1.0 + odds);
        let [beta_add, beta_dom, beta_rec] = effects.map(|effect| effect * scale);
        let effects = [beta_add + beta_dom, 2.0 * beta_add + beta_dom + beta_rec];
        self.merge(Self { weight, effects, pips: pips.map(|pip| pip * scale) });
    }

    /// The mean effects of 0, 1 and 2 minor alleles.
    pub fn mean_effects(&self) -> [f32; 3] {
        [0.0, self.effects[0], self.effects[1]].map(|sum| sum / self.weight.max(1.0))
    }

    pub fn mean_pips(&self) -> [f32; 3] {
        self.pips.map(|sum| sum / self.weight.max(1.0))
    }

    #[inline(always)]
    pub fn merge(&mut self, other: Self) {
        self.weight += other.weight;
        self.effects.iter_mut().zip(other.effects).for_each(|(sum, value)| *sum += value);
        self.pips.iter_mut().zip(other.pips).for_each(|(sum, value)| *sum += value);
    }
}

/// Sums and sums of squares, over sweeps, of each training sample's SNP score.
pub struct ScoreSums {
    sums: Vec<[f64; 2]>,
    n_sweeps: f64,
}

impl ScoreSums {
    pub fn new(n_samples: usize) -> Self {
        Self { sums: vec![[0.0; 2]; n_samples], n_sweeps: 0.0 }
    }

    pub fn add(&mut self, scores: &[f64]) {
        self.n_sweeps += 1.0;
        for ([sum, squares], score) in self.sums.iter_mut().zip(scores) {
            *sum += score;
            *squares += score * score;
        }
    }

    pub fn mean(&self, sample: usize) -> f64 {
        self.sums[sample][0] / self.n_sweeps
    }

    pub fn mean_square(&self, sample: usize) -> f64 {
        self.sums[sample][1] / self.n_sweeps
    }
}
