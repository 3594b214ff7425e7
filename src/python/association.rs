//! Bindings of the single-SNP scan, max(T), the mixed model, ProbSNP and the pair scan.

#[pyo3::pymodule(submodule)]
pub mod association {
    use rayon::prelude::*;

    use crate::association::mixed_model::{MixedSystem, Segment};
    use crate::association::pair_scan::rankings::{BoostRanking, ProbSnpRanking};
    use crate::association::pair_scan::{self, PairSet};
    use crate::association::{dosage_scan, null_fit::NullFit, pair_test};
    use crate::association::{max_t, pair_scan::summary::summarize_pair, probsnp, scan};
    use crate::genotype::sample_set::SampleSet;
    use crate::kernels::pair_counts::levels::{self, ResidualLevels};
    use crate::python::prelude::*;
    use crate::python::{records::records::DosagesIn, runner::split_classes};
    use crate::selection::snp2bin::Snp2Bin;
    use crate::simd::columns::{Column, collect_column};
    use crate::structure::grm::Grm;
    use crate::{error::Result, require};

    #[pymodule_export]
    const MAX_LEVEL_VALUE: u8 = levels::MAX_LEVEL_VALUE;

    /// The attributes of the Python `NullFit`.
    #[derive(FromPyObject)]
    struct NullFitIn<'py> {
        sample_indices: ArrayIn<'py, u32>,
        status: ArrayIn<'py, i8>,
        log_odds: ArrayIn<'py, f64>,
        residuals: ArrayIn<'py, f64>,
        basis: MatrixIn<'py, f64>,
    }

    impl NullFitIn<'_> {
        fn convert(&self, n_stored: usize) -> Result<NullFit> {
            let samples = SampleSet::new(n_stored, self.sample_indices.as_array().to_vec())?;
            let (status, log_odds) = (self.status.as_array(), self.log_odds.as_array());
            NullFit::new(
                samples,
                status,
                log_odds,
                self.residuals.as_array(),
                self.basis.as_array(),
            )
        }
    }

    #[pyfunction]
    fn scan_snps(
        runner: Runner,
        packed: PackedIn,
        strata: StrataIn,
        null_fit: Option<NullFitIn>,
        variance_ratios: Option<MatrixIn<f64>>,
        rule: Snp2Bin,
    ) -> DictResult {
        let (genotypes, strata) = (packed.borrow_view(&runner)?, packed.split_partitions(&strata)?);
        let null_fit = null_fit.map(|fit| fit.convert(genotypes.n_samples())).transpose()?;
        let ratios = variance_ratios.as_ref().map(|ratios| ratios.as_slice()).transpose()?;
        let (null_fit, ratios) = (null_fit.as_ref(), ratios.map(|ratios| ratios.as_chunks().0));
        let rows =
            runner.run(|job| scan::scan_snps(job, &genotypes, &strata, null_fit, ratios, rule))?;
        convert_scan_rows(&rows)
    }

    /// Returns the columns of `scan_snps`, and those that only dosages have.
    #[pyfunction]
    fn scan_dosages(
        runner: Runner,
        dosages: DosagesIn,
        strata: StrataIn,
        null_fit: (NullFitIn, bool),
        variance_ratios: Option<MatrixIn<f64>>,
        rule: Snp2Bin,
    ) -> PyResult<[Py<PyDict>; 2]> {
        let source = dosages.borrow_source()?;
        let strata = strata.iter().map(|labels| split_classes(source.n_samples, labels));
        let strata = strata.collect::<Result<Vec<_>>>()?;
        let null_fit = (&null_fit.0.convert(source.n_samples)?, null_fit.1);
        let ratios = variance_ratios.as_ref().map(|ratios| ratios.as_slice()).transpose()?;
        let ratios = ratios.map(|ratios| ratios.as_chunks().0);
        let rows = runner
            .run(|job| dosage_scan::scan_dosages(job, &source, &strata, null_fit, ratios, rule))?;
        let dosage_columns = to_dict([
            ("called", to_column(&rows, |row| [row.n_called])),
            ("a1_frequency", to_column(&rows, |row| [row.a1_frequency])),
            ("info", to_column(&rows, |row| [row.quality])),
        ]);
        Ok([convert_scan_rows(&Vec::from_iter(rows.iter().map(|row| row.row)))?, dosage_columns?])
    }

    fn convert_scan_rows(rows: &[scan::ScanRow]) -> DictResult {
        to_dict([
            ("counts", to_column(rows, |row| bytemuck::cast::<_, [u32; 8]>(row.counts))),
            ("high", to_column(rows, |row| [row.coding.levels[1].0])),
            ("chi2", to_column(rows, |row| [row.coding.chi2])),
            ("log_odds_ratio", to_column(rows, |row| [row.tests.effect[0]])),
            ("standard_error", to_column(rows, |row| [row.tests.effect[1]])),
            ("chi2_trend", to_column(rows, |row| [row.tests.trend.chi2])),
            ("ln_p_trend", to_column(rows, |row| [row.tests.trend.ln_p])),
            ("chi2_genotypic", to_column(rows, |row| [row.tests.genotypic.chi2])),
            ("ln_p_genotypic", to_column(rows, |row| [row.tests.genotypic.ln_p])),
        ])
    }

    #[pyfunction]
    fn compute_permutation_maxima(
        runner: Runner,
        packed: PackedIn,
        strata: StrataIn,
        n_permutations: usize,
        seed: u64,
    ) -> ArrayResult {
        let (genotypes, strata) = (packed.borrow_view(&runner)?, packed.split_partitions(&strata)?);
        let test = max_t::PermutationTest::new(&genotypes, &strata, seed)?;
        runner.run(|job| test.compute_maxima(job, n_permutations)).map(to_array)
    }

    /// The attributes of the Python `MixedSystem`. A basis has a row for each of its vectors.
    #[derive(FromPyObject)]
    struct MixedSystemIn<'py> {
        markers: PackedIn<'py>,
        sample_indices: ArrayIn<'py, u32>,
        centers: ArrayIn<'py, f32>,
        weights: ArrayIn<'py, f32>,
        basis: MatrixIn<'py, f32>,
        /// The start and stop index of each segment's markers, and its basis.
        segments: Vec<(usize, usize, MatrixIn<'py, f32>)>,
        heritability: f64,
    }

    /// Converts each row of `matrix`, which must have `length` columns.
    fn to_columns(matrix: &MatrixIn<f32>, length: usize) -> Result<Vec<Column>> {
        let (matrix, actual) = (matrix.as_array(), matrix.as_array().ncols());
        require!(actual == length, "expected vectors of length {length}, found {actual}");
        Ok(matrix.rows().into_iter().map(|row| collect_column(row.iter().copied())).collect())
    }

    /// Returns the solution for each row of `vectors`, its two norms, and its iteration's steps.
    #[pyfunction]
    fn solve_mixed_system(
        runner: Runner,
        system: MixedSystemIn,
        vectors: MatrixIn<f32>,
        segment_indices: Vec<usize>,
        tolerance: f64,
    ) -> PyResult<(NdArray, NdArray, Vec<NdArray>)> {
        let markers = &system.markers.select(&runner, &system.sample_indices)?;
        let (n_samples, n_markers) = (markers.samples.len(), markers.genotypes.n_snps());
        let (centers, weights) = (system.centers.as_slice()?, system.weights.as_slice()?);
        let segments = system.segments.iter().map(|&(start, stop, ref basis)| {
            require!(start <= stop && stop <= n_markers, "segment {start}..{stop}: out of range");
            Ok(Segment { markers: start..stop, basis: to_columns(basis, n_samples)? })
        });
        let segments = segments.collect::<Result<Vec<_>>>()?;
        let (basis, heritability) = (to_columns(&system.basis, n_samples)?, system.heritability);
        let vectors = to_columns(&vectors, n_samples)?;
        let solutions = runner.run(|job| {
            require!(segment_indices.iter().all(|&i| i < segments.len()), "segment: out of range");
            let problems = vectors.into_iter().zip(segment_indices.iter().map(|&i| &segments[i]));
            let grm = Grm { markers, centers, weights };
            let system = MixedSystem { grm, n_samples, heritability, basis, tolerance };
            system.solve(job, &problems.collect::<Vec<_>>())
        })?;
        let values = solutions.iter().flat_map(|solution| &solution.x.as_flattened()[..n_samples]);
        let values = to_ndarray(values.copied().collect(), &[solutions.len(), n_samples]);
        let norms = to_matrix(solutions.iter().map(|solution| solution.norms).collect());
        Ok((
            values,
            norms,
            solutions.into_iter().map(|solution| to_matrix(solution.steps)).collect(),
        ))
    }

    #[pyfunction]
    fn score_single_loci(
        runner: Runner,
        packed: PackedIn,
        labels: ArrayIn<i8>,
        ln_skip: f64,
    ) -> ArrayResult {
        let (genotypes, classes) = (packed.borrow_view(&runner)?, packed.split_classes(&labels)?);
        let scores = runner.run(|job| probsnp::score_snps(job, &genotypes, &classes, ln_skip))?;
        Ok(to_array(scores.into_flattened()))
    }

    /// The attributes of the options of [`scan_pairs`], other than those of `HitLimits`.
    #[derive(FromPyObject)]
    struct PairOptionsIn<'py> {
        n_rows: usize,
        a1_is_major: ArrayIn<'py, bool>,
        by_probability: bool,
        exclusion: Option<(ArrayIn<'py, i64>, u64)>,
        levels: Option<(ArrayIn<'py, i8>, [f32; 2])>,
    }

    #[pyfunction]
    fn scan_pairs(
        runner: Runner,
        packed: PackedIn,
        labels: ArrayIn<i8>,
        options: &Bound<PyAny>,
        columns: (usize, usize),
    ) -> PyResult<(NdArray, NdArray, NdArray, NdArray)> {
        let (genotypes, classes) = (packed.borrow_view(&runner)?, packed.split_classes(&labels)?);
        let PairOptionsIn { n_rows, a1_is_major, by_probability, exclusion, levels } =
            options.extract()?;
        let levels = levels.map(|(values, coefficients)| {
            ResidualLevels::new(&values.as_array().to_vec(), coefficients)
        });
        let levels = levels.transpose()?;
        let (a1_is_major, limits) = (a1_is_major.as_slice()?, options.extract()?);
        let exclusion = exclusion.as_ref().map(|(bp, gap)| bp.as_slice().map(|bp| (bp, *gap)));
        let (columns, exclusion) = (columns.0..columns.1, exclusion.transpose()?);
        let pairs = PairSet { n_rows, columns, exclusion };
        let (hits, statistics) = runner.run(|job| {
            require!(a1_is_major.len() == genotypes.n_snps(), "a1_is_major: length is not n_snps");
            let hits = if by_probability {
                let ranking = ProbSnpRanking { a1_is_major };
                pair_scan::scan_pairs(job, &genotypes, &classes, None, &pairs, &ranking, limits)
            } else {
                pair_scan::scan_pairs(
                    job,
                    &genotypes,
                    &classes,
                    levels.as_ref(),
                    &pairs,
                    &BoostRanking,
                    limits,
                )
            }?;
            let statistics = hits.par_iter().map(|hit| {
                job.check_cancelled()?;
                Ok(summarize_pair(&hit.table, hit.snps.map(|snp| a1_is_major[snp])))
            });
            let statistics = statistics.collect::<Result<Vec<_>>>()?;
            Ok((hits, statistics.into_flattened()))
        })?;
        let snps = hits.iter().flat_map(|hit| hit.snps.map(|snp| snp as u32));
        let tables = hits.iter().flat_map(|hit| hit.table.as_flattened().as_flattened()).copied();
        let ln_scores = to_column(&hits, |hit| [hit.ln_score]);
        Ok((to_array(snps.collect()), to_array(tables.collect()), to_array(statistics), ln_scores))
    }

    /// `conditions` has the SNPs that each pair is conditioned on, as the `(indptr, indices)` of a
    /// compressed sparse row matrix.
    #[pyfunction]
    fn test_pairs(
        runner: Runner,
        packed: PackedIn,
        null_fit: NullFitIn,
        pairs: MatrixIn<u32>,
        conditions: (ArrayIn<u32>, ArrayIn<u32>),
    ) -> ArrayResult {
        let genotypes = packed.borrow_view(&runner)?;
        let fit = null_fit.convert(genotypes.n_samples())?;
        let (offsets, indices) = (conditions.0.as_slice()?, conditions.1.as_slice()?);
        let queries = pairs.as_slice()?.as_chunks().0.iter().zip(offsets.windows(2));
        let queries = queries.map(|(&snps, ends)| pair_test::PairQuery {
            snps,
            conditions: &indices[ends[0] as usize..ends[1] as usize],
        });
        let queries: Vec<_> = queries.collect();
        runner.run(|job| pair_test::test_pairs(job, &genotypes, &fit, &queries)).map(to_array)
    }
}
