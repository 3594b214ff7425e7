//! Linear systems of the mixed model, solved by conjugate gradients on the packed genotypes.
//!
//! ```text
//! A = (1 - h) I + h P K P    # K: the GRM without one segment;  P: projects out the covariates
//! x = 0;  r = p = P b
//! repeat until a step adds almost nothing to b' x:
//!     alpha = r' r / p' A p;  x += alpha p;  r -= alpha A p
//!     beta = r' r / its previous value;  p = r + beta p
//! ```
//!
//! Optimizations:
//! 1. Eight systems, each with its own left-out segment, share a pass over the genotypes.
//! 2. Projecting out the ancestry components removes the largest eigenvalues of `K`.
//! 3. `p' A p` needs only the first of the two genotype products, so the last iteration skips one.

use std::ops::Range;

use fearless_simd::dispatch;
use ndarray::Array2;
use rayon::prelude::*;

use crate::kernels::matmul::N_VECTORS;
use crate::simd::columns::{Column, add_scaled, collect_column, compute_dot};
use crate::{error::Result, job::Job, require, structure::grm::Grm};

const MAX_ITERATIONS: usize = 300;
/// A residual with this fraction of the initial squared norm is rounding error.
const NEGLIGIBLE_FRACTION: f64 = 1e-10;

/// The markers that a system leaves out, and the covariates that it projects out.
pub struct Segment {
    pub markers: Range<usize>,
    /// Orthonormal, and orthogonal to the shared basis.
    pub basis: Vec<Column>,
}

pub struct MixedSystem<'a> {
    pub grm: Grm<'a>,
    pub n_samples: usize,
    /// `h`: the fraction of the residual variance that is polygenic.
    pub heritability: f64,
    /// An orthonormal basis of the covariates that all segments share.
    pub basis: Vec<Column>,
    /// The iteration ends when a step adds less than this fraction to `b' x`.
    pub tolerance: f64,
}

pub struct Solution {
    pub x: Column,
    /// `b' P b` and `b' x`.
    pub norms: [f64; 2],
    /// `[alpha, beta]` of each iteration, which determine the Lanczos matrix of `A` and `b`.
    pub steps: Vec<[f64; 2]>,
}

/// The iteration on one right-hand side.
struct Iterate<'a> {
    segment: &'a Segment,
    solution: Solution,
    residual: Column,
    direction: Column,
    residual_norm: f64,
    is_active: bool,
}

impl MixedSystem<'_> {
    /// Solves `A x = P b` for each `(b, segment)` of `problems`.
    pub fn solve(&self, job: &Job, problems: &[(Column, &Segment)]) -> Result<Vec<Solution>> {
        job.add_work(problems.len());
        let blocks = problems.par_chunks(N_VECTORS).map(|block| self.solve_block(job, block));
        Ok(blocks.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn solve_block(&self, job: &Job, problems: &[(Column, &Segment)]) -> Result<Vec<Solution>> {
        let mut iterates: Vec<_> =
            problems.iter().map(|(b, x)| self.create_iterate(job, b, x)).collect();
        let exclusions: Vec<_> = problems.iter().map(|(_, x)| x.markers.clone()).collect();
        for iteration in 1.. {
            let directions = Array2::from_shape_fn((self.n_samples, iterates.len()), |(i, j)| {
                iterates[j].direction.as_flattened()[i]
            });
            let (loadings, forms) =
                self.grm.compute_loadings(job, directions.view(), &exclusions)?;
            for (iterate, form) in iterates.iter_mut().zip(forms).filter(|(x, _)| x.is_active) {
                self.update_solution(job, iterate, form);
            }
            if iterates.iter().all(|iterate| !iterate.is_active) {
                break;
            }
            require!(
                iteration < MAX_ITERATIONS,
                "the mixed model did not converge in {MAX_ITERATIONS} iterations"
            );
            let products = self.grm.multiply_loadings(job, loadings.view())?;
            let pairs = iterates.iter_mut().zip(products.columns());
            for (iterate, product) in pairs.filter(|(iterate, _)| iterate.is_active) {
                self.update_direction(job, iterate, collect_column(product.iter().copied()));
            }
        }
        job.advance(problems.len())?;
        Ok(iterates.into_iter().map(|iterate| iterate.solution).collect())
    }

    fn create_iterate<'s>(&self, job: &Job, b: &Column, segment: &'s Segment) -> Iterate<'s> {
        let mut residual = b.clone();
        // If a projection cancels most of `b`, a second one removes its rounding error.
        (0..2).for_each(|_| self.project_out_covariates(job, &mut residual, segment));
        let (norm, residual_norm) = dispatch!(job.level, simd => {
            (compute_dot(simd, b, b), compute_dot(simd, &residual, &residual))
        });
        let (x, norms) = (vec![[0.0; 16]; b.len()], [residual_norm, 0.0]);
        let (solution, direction) = (Solution { x, norms, steps: Vec::new() }, residual.clone());
        Iterate {
            segment,
            solution,
            residual,
            direction,
            residual_norm,
            is_active: residual_norm > NEGLIGIBLE_FRACTION * norm,
        }
    }

    /// Takes a step along the direction `p`, given `quadratic_form = p' K p`.
    fn update_solution(&self, job: &Job, iterate: &mut Iterate, quadratic_form: f64) {
        let (h, solution, direction) =
            (self.heritability, &mut iterate.solution, &iterate.direction);
        dispatch!(job.level, simd => {
            let square_norm = compute_dot(simd, direction, direction);
            let curvature = (1.0 - h) * square_norm + h * quadratic_form;
            let alpha = iterate.residual_norm / curvature;
            add_scaled(simd, &mut solution.x, alpha, direction);
            solution.norms[1] += alpha * iterate.residual_norm;
            solution.steps.push([alpha, 0.0]);
            iterate.is_active = alpha * iterate.residual_norm > self.tolerance * solution.norms[1];
        });
    }

    /// Updates the residual and the direction `p`, given `product = K p`.
    fn update_direction(&self, job: &Job, iterate: &mut Iterate, mut product: Column) {
        self.project_out_covariates(job, &mut product, iterate.segment);
        let [alpha, beta] = iterate.solution.steps.last_mut().expect("follows `update_solution`");
        let (h, residual) = (self.heritability, &mut iterate.residual);
        dispatch!(job.level, simd => {
            add_scaled(simd, residual, -*alpha * h, &product);
            add_scaled(simd, residual, -*alpha * (1.0 - h), &iterate.direction);
            let residual_norm = compute_dot(simd, residual, residual);
            *beta = residual_norm / std::mem::replace(&mut iterate.residual_norm, residual_norm);
            let previous_direction = std::mem::replace(&mut iterate.direction, residual.clone());
            add_scaled(simd, &mut iterate.direction, *beta, &previous_direction);
        });
        iterate.is_active = iterate.residual_norm > NEGLIGIBLE_FRACTION * iterate.solution.norms[0];
    }

    fn project_out_covariates(&self, job: &Job, column: &mut Column, segment: &Segment) {
        dispatch!(job.level, simd => for basis in self.basis.iter().chain(&segment.basis) {
            let coefficient = compute_dot(simd, column, basis);
            add_scaled(simd, column, -coefficient, basis);
        });
    }
}
