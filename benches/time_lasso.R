# Print the seconds of one big_spLogReg fit. Arguments: a PLINK prefix and the thread count.
suppressMessages(library(bigsnpr))
arguments <- commandArgs(trailingOnly = TRUE)
options(bigstatsr.check.parallel.blas = FALSE)
study <- snp_attach(snp_readBed(paste0(arguments[1], ".bed"), backingfile = tempfile()))
set.seed(1)
seconds <- system.time(
  big_spLogReg(study$genotypes, study$fam$affection - 1, K = 10,
               ncores = as.integer(arguments[2]), warn = FALSE)
)
cat(seconds[["elapsed"]])
