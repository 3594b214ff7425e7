"""Sample and SNP filters."""
