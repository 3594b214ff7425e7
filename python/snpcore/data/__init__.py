"""Studies: packed genotypes, sample and variant metadata, and allele matching."""
