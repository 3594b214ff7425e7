"""Association analysis: the single-SNP scan, ProbSNP and the pair scan."""
