//! Hard calls (copies of a1, or -1 for missing) from dosages.

/// Returns the call within `threshold` of `dosage`, or -1. Dosages of 0.5 and 1.5 always give -1.
#[inline(always)]
pub fn call_dosage(dosage: f32, threshold: f32) -> i8 {
    // The 1e-6 absorbs rounding error: in `f32`, 2.0 - 1.9 is slightly more than 0.1.
    let tolerance = (threshold + 1e-6).min(0.5 - 1e-6);
    let is_near = |call: f32| i8::from((dosage - call).abs() <= tolerance);
    is_near(0.0) + 2 * is_near(1.0) + 3 * is_near(2.0) - 1
}

/// Returns the likeliest genotype, given the probability `het` of one copy, or -1 if `dosage` is
/// NaN. A tie gives the heterozygote, so that the order of the alleles does not matter.
#[inline(always)]
pub fn call_likeliest(dosage: f32, het: f32) -> i8 {
    // P(2 copies) - P(0 copies) is `dosage - 1`, and their sum is `1 - het`.
    let margin = (3.0 * het - 1.0).max(0.0) + 1e-5;
    let (has_two, has_one_or_two) = (dosage - 1.0 > margin, dosage - 1.0 >= -margin);
    i8::from(has_two) + i8::from(has_one_or_two) - i8::from(dosage.is_nan())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::make_config;

    proptest! {
        #![proptest_config(make_config(2000))]
        #[test]
        fn dosage_calls_match_integer_arithmetic(
            dosage in -100..300i32, threshold in 0..=50i32,
        ) {
            let is_near = |call: &i32| (dosage - 100 * call).abs() <= threshold.min(49);
            let expected = (0..3).find(is_near).unwrap_or(-1);
            let actual = call_dosage(dosage as f32 / 100.0, threshold as f32 / 100.0);
            prop_assert_eq!(i32::from(actual), expected);
        }

        #[test]
        fn likeliest_call_matches_argmax(counts: [u8; 3]) {
            let [n0, n1, n2] = counts.map(|count| f32::from(count % 8));
            let expected = match () {
                _ if n0 + n1 + n2 == 0.0 => -1,
                _ if n0 > n1.max(n2) => 0,
                _ if n2 > n1.max(n0) => 2,
                _ => 1,
            };
            let total = n0 + n1 + n2;
            prop_assert_eq!(call_likeliest((n1 + 2.0 * n2) / total, n1 / total), expected);
        }
    }
}
