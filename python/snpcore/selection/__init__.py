"""Feature selection of Liu et al.: Snp2Bin, MMPC and OptNBC."""
