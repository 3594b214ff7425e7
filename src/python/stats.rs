//! Bindings of the tests and tail probabilities that need no genotypes.

#[pyo3::pymodule(submodule)]
pub mod stats {
    use crate::python::prelude::*;
    use crate::stats::{chi2::chi2_ln_sf, fisher::compute_ln_p, hypergeometric::LnFactorials};

    #[pyfunction]
    fn compute_fisher_ln_p(tables: ArrayIn<u32>) -> ArrayResult {
        let tables = tables.as_slice()?.as_chunks::<4>().0;
        let max_total = tables.iter().map(|table| table.iter().sum::<u32>()).max();
        let factorials = LnFactorials::new(max_total.unwrap_or(0) as usize);
        let ln_p = tables.iter().map(|&[a, b, c, d]| compute_ln_p(&[[a, b], [c, d]], &factorials));
        Ok(to_array(ln_p.collect()))
    }

    #[pyfunction]
    fn compute_chi2_ln_p(statistics: ArrayIn<f64>, dfs: ArrayIn<u32>) -> ArrayResult {
        let tests = statistics.as_slice()?.iter().zip(dfs.as_slice()?);
        Ok(to_array(tests.map(|(&statistic, &df)| chi2_ln_sf(statistic, df)).collect()))
    }
}
