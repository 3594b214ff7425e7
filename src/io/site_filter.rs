//! Selects the sites of a file that must be decoded.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use super::record_format::{Ploidy, Site};
use super::variant_table::split_ids;
use crate::error::Result;

/// What the caller knows about a chromosome, whose name it alone can normalize.
#[derive(Default)]
pub struct Chromosome {
    /// The first and last position of each selected region.
    pub spans: Vec<(i64, i64)>,
    pub ploidy: Ploidy,
}

type ChromosomeFn<'a> = &'a (dyn Fn(&str) -> Result<Chromosome> + Sync);

/// A site is needed if it is in a region of its chromosome, or has one of the IDs or positions.
pub struct SiteFilter<'a> {
    ids: HashSet<&'a [u8]>,
    /// In ascending order.
    positions: Vec<i64>,
    describe_chromosome: ChromosomeFn<'a>,
    chromosomes: Mutex<HashMap<Vec<u8>, Arc<Chromosome>>>,
}

impl<'a> SiteFilter<'a> {
    pub fn new(ids: &'a [String], mut positions: Vec<i64>, describe: ChromosomeFn<'a>) -> Self {
        positions.sort_unstable();
        let ids = ids.iter().map(String::as_bytes).collect();
        Self { ids, positions, describe_chromosome: describe, chromosomes: Mutex::default() }
    }

    pub fn get_chromosome(&self, name: &[u8]) -> Result<Arc<Chromosome>> {
        let mut chromosomes = self.chromosomes.lock().expect("no holder of the lock panics");
        if !chromosomes.contains_key(name) {
            let chromosome = (self.describe_chromosome)(&String::from_utf8_lossy(name))?;
            chromosomes.insert(name.to_vec(), Arc::new(chromosome));
        }
        Ok(chromosomes[name].clone())
    }

    /// `end` is the last position that `site` has a genotype for.
    pub fn is_needed(&self, chromosome: &Chromosome, site: &Site, end: i64) -> bool {
        let has_position = || {
            let index = self.positions.partition_point(|&position| position < site.pos);
            self.positions.get(index).is_some_and(|&position| position <= end)
        };
        chromosome.spans.iter().any(|&(first, last)| first <= end && site.pos <= last)
            || has_position()
            || split_ids(site.id).any(|id| self.ids.contains(id))
    }
}
