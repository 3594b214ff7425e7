//! Parses the fields of one variant, in the column order of a .bim file.

use super::variant_table::Variant;

/// With five columns the centimorgans are omitted, and columns past the sixth are ignored.
#[inline(always)]
pub fn parse_record<'a>(
    fields: impl Iterator<Item = &'a [u8]>,
    width: usize,
) -> Option<Variant<'a>> {
    let mut fields = fields.fuse();
    let mut next_field = || fields.next().filter(|field| !field.is_empty());
    let (chrom, id) = (next_field()?, next_field()?);
    let centimorgans = if width == 5 { b"0" } else { next_field()? };
    let (pos, a1, a2) = (parse_position(next_field()?)?, next_field()?, next_field()?);
    let variant = Variant { chrom, id, centimorgans, pos, a1, a2, quality: None };
    // A space in an ID, or an absent allele, shifts the columns without changing their count.
    let is_aligned = (width <= 6 || str::from_utf8(centimorgans).ok()?.parse::<f64>().is_ok())
        && !is_shifted(&variant);
    (is_aligned && fields.count() == width.saturating_sub(6)).then_some(variant)
}

/// Accepts R's `1e+05` and pandas' `100000.0`, but not `1.000`, whose point may group thousands.
#[inline(always)]
pub fn parse_position(field: &[u8]) -> Option<i64> {
    let push_digit = |value: i64, &digit: &u8| {
        digit.is_ascii_digit().then(|| value * 10 + i64::from(digit - b'0'))
    };
    if (1..=18).contains(&field.len())
        && let Some(position) = field.iter().try_fold(0, push_digit)
    {
        return Some(position);
    }
    let text = str::from_utf8(field).ok().filter(|text| !text.ends_with(".000"))?;
    let is_integer = |value: &f64| value.fract() == 0.0 && value.abs() < 2f64.powi(63);
    text.parse().ok().or_else(|| Some(text.parse().ok().filter(is_integer)? as i64))
}

/// Returns whether the centimorgans and position appear to be in the columns of `pos` and `a1`.
#[inline(always)]
pub fn is_shifted(snp: &Variant) -> bool {
    snp.pos == 0 && snp.a1.len() >= 3 && parse_position(snp.a1).is_some()
}
