//! OptNBC and SubOptNBC: greedy feature selection for a naive Bayes classifier.
//!
//! ```text
//! score = sum over samples of ln P(true class)
//! forward: add the candidate with the largest gain in score (SubOptNBC: the second largest),
//!     until it has no gain, or max_features or stop_accuracy is reached
//! backward: remove the feature with the largest gain, while the score does not decrease
//!     and accuracy exceeds backward_accuracy
//! ```

pub mod classifier;
pub mod features;
mod gain_upper_bound;

use rayon::prelude::*;

use self::classifier::{NaiveBayes, SearchStep};
use self::features::{FeatureSet, StepKind};
use crate::genotype::hard_calls::HardCalls;
use crate::kernels::{bit_planes::SnpVariable, sample_layout::SampleLayout};
use crate::stats::naive_bayes::Smoothing;
use crate::{error::Result, job::Job};

/// Smaller changes in the score are rounding error.
const MIN_GAIN: f64 = 1e-6;

#[cfg_attr(feature = "python", derive(pyo3::FromPyObject), pyo3(from_item_all))]
pub struct OptNbcOptions {
    /// One search each: 0 adds the best candidate at each step (OptNBC), and 1 the second best
    /// (SubOptNBC).
    pub ranks: Vec<usize>,
    pub max_features: usize,
    /// The forward phase ends when leave-one-out accuracy reaches this.
    pub stop_accuracy: f64,
    /// The backward phase runs while leave-one-out accuracy exceeds this.
    pub backward_accuracy: f64,
    /// Remove the feature whose removal gives the lowest score: one reading of the paper.
    pub remove_lowest: bool,
    /// Whether the layout's partitions are folds, and not strata.
    pub cross_validated: bool,
    /// Use [`Smoothing::ThreeStates`] for leave-one-out accuracy.
    pub three_states: bool,
}

/// The steps of one search, and the final margins of each stored sample (NaN if it is not in use).
pub struct NbcPath {
    pub steps: Vec<SearchStep>,
    pub margins: Vec<f64>,
    pub loo_margins: Vec<f64>,
}

pub struct OptNbcSearch<'a> {
    pub genotypes: HardCalls<'a>,
    pub layout: SampleLayout,
    /// A log-odds per stored sample, which replaces the prior.
    pub offset: Option<&'a [f64]>,
    /// The features that are added first, unconditionally.
    pub initial: Vec<usize>,
    pub options: OptNbcOptions,
}

impl OptNbcSearch<'_> {
    /// Runs one search among `variables` for each of `options.ranks`, in parallel.
    pub fn run<const N: usize>(
        &self,
        job: &Job,
        variables: &[SnpVariable<N>],
    ) -> Result<Vec<NbcPath>> {
        let Self { genotypes, layout, options, .. } = self;
        let features = FeatureSet::new(job, genotypes, layout, options.cross_validated, variables)?;
        options.ranks.par_iter().map(|&rank| self.find_path(&features, rank)).collect()
    }

    fn find_path<const N: usize>(&self, features: &FeatureSet<N>, rank: usize) -> Result<NbcPath> {
        let Self { layout, initial, options, .. } = self;
        let smoothing =
            if options.three_states { Smoothing::ThreeStates } else { Smoothing::AddOne };
        let mut classifier = NaiveBayes::new(features, self.offset, smoothing);
        let add_feature = |&feature: &usize| classifier.apply_step(feature, StepKind::Add);
        let mut steps: Vec<_> = initial.iter().map(add_feature).collect();
        let (mut selected_set, max_size) = (initial.to_vec(), options.max_features);
        let mut candidates: Vec<_> = (0..features.entries.len()).collect();
        candidates.retain(|feature| !initial.contains(feature));

        while selected_set.len() < max_size && classifier.accuracy() < options.stop_accuracy {
            let top_k = classifier.find_top_k(&candidates, StepKind::Add, rank + 1)?;
            // If only one candidate remains, SubOptNBC takes it.
            let Some(&(feature, _)) = top_k.last().filter(|(_, gain)| *gain > MIN_GAIN) else {
                break;
            };
            candidates.retain(|&other| other != feature);
            selected_set.push(feature);
            steps.push(classifier.apply_step(feature, StepKind::Add));
        }

        selected_set.sort_unstable();
        while selected_set.len() > 1 && classifier.accuracy() > options.backward_accuracy {
            let k = if options.remove_lowest { selected_set.len() } else { 1 };
            let top_k = classifier.find_top_k(&selected_set, StepKind::Remove, k)?;
            let Some(&(feature, _)) = top_k.last().filter(|(_, gain)| *gain >= -MIN_GAIN) else {
                break;
            };
            selected_set.retain(|&other| other != feature);
            steps.push(classifier.apply_step(feature, StepKind::Remove));
        }
        let scatter_values = |values| layout.to_stored_order(values, self.genotypes.n_samples());
        let [margins, loo_margins] =
            [&classifier.margins, classifier.loo_margins()].map(scatter_values);
        Ok(NbcPath { steps, margins, loo_margins })
    }
}
