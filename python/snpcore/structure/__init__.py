"""Population structure and relatedness: LD, kinship and principal components."""
