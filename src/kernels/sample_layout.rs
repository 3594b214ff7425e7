//! The order of samples in repacked bit planes.

use std::array::from_fn;
use std::ops::{Deref, Range};

use crate::simd::block::{BLOCK_BITS, Block, set_bit};

/// The contiguous samples of one class in one partition.
pub struct Segment {
    pub class: usize,
    pub partition: usize,
    /// Bit indices of the samples. The start is a multiple of `BLOCK_BITS`.
    pub bits: Range<usize>,
}

impl Segment {
    #[inline(always)]
    pub fn blocks(&self) -> Range<usize> {
        self.bits.start / BLOCK_BITS..self.bits.end.div_ceil(BLOCK_BITS)
    }
}

/// `K` classes of samples, each split into partitions (such as folds or strata). Each segment is
/// padded to whole blocks, so a kernel counts it with no class or partition mask.
///
/// ```text
///             | class 0                   | class 1                   |
/// segments    | partition 0 | partition 1 | partition 0 | partition 1 |
/// valid_mask  | 11111111100 | 11111110000 | 11111000000 | 11111100000 |
/// ```
pub struct SampleLayout<const K: usize = 2> {
    pub segments: Vec<Segment>,
    /// The stored sample index at each bit, or 0 for padding.
    pub samples: Vec<u32>,
    /// A mask of the bits that are not padding.
    pub valid_mask: Vec<Block>,
}

impl<const K: usize> SampleLayout<K> {
    /// Each of `partitions` has the stored sample indices of each class.
    pub fn new(partitions: &[[impl Deref<Target = [u32]>; K]]) -> Self {
        let mut segments = Vec::new();
        let mut samples = Vec::new();

        for class in 0..K {
            for (partition, classes) in partitions.iter().enumerate() {
                let start = samples.len();
                samples.extend_from_slice(&classes[class]);
                segments.push(Segment { class, partition, bits: start..samples.len() });
                samples.resize(samples.len().next_multiple_of(BLOCK_BITS), 0);
            }
        }
        let mut valid_mask = vec![Block::default(); samples.len() / BLOCK_BITS];
        for bit in segments.iter().flat_map(|segment| segment.bits.clone()) {
            set_bit(&mut valid_mask, bit);
        }
        Self { segments, samples, valid_mask }
    }

    pub fn n_blocks(&self) -> usize {
        self.valid_mask.len()
    }

    pub fn n_partitions(&self) -> usize {
        self.segments.len() / K
    }

    /// The size of each class in `partition`.
    pub fn partition_sizes(&self, partition: usize) -> [u32; K] {
        from_fn(|class| self.segments[class * self.n_partitions() + partition].bits.len() as u32)
    }

    /// The size of each class over all partitions.
    pub fn class_sizes(&self) -> [u32; K] {
        from_fn(|class| (0..self.n_partitions()).map(|i| self.partition_sizes(i)[class]).sum())
    }

    /// Reorders one value per bit to one per stored sample, with NaN for those not in the layout.
    pub fn to_stored_order(&self, bit_values: &[f64], n_stored: usize) -> Vec<f64> {
        let mut values = vec![f64::NAN; n_stored];
        self.iter_bits().for_each(|bit| values[self.samples[bit] as usize] = bit_values[bit]);
        values
    }

    /// Iterates over the bit index of every sample.
    pub fn iter_bits(&self) -> impl Iterator<Item = usize> {
        self.segments.iter().flat_map(|segment| segment.bits.clone())
    }
}
