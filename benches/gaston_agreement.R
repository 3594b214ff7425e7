# Prints gaston's heritability on the scale of the residuals, then its z-score of each SNP.
# Usage: Rscript gaston_agreement.R PREFIX
suppressMessages(library(gaston))
prefix <- commandArgs(trailingOnly = TRUE)[1]
genotypes <- read.bed.matrix(prefix, verbose = FALSE)
design <- as.matrix(read.table(paste0(prefix, ".design")))
n <- nrow(design)
grm <- matrix(readBin(paste0(prefix, ".grm"), "double", n * n), n)
status <- design[, 1]
covariates <- design[, -1, drop = FALSE]
fit <- logistic.mm.aireml(status, covariates, grm, verbose = FALSE, eps = 1e-2)
log_odds <- covariates %*% fit$BLUP_beta + fit$BLUP_omega
variance <- fit$tau * mean(dlogis(log_odds))
# gaston counts the second allele.
signs <- -sign(crossprod(as.matrix(genotypes), status - plogis(log_odds)))
result <- association.test(
  genotypes, status, covariates,
  method = "lmm", response = "binary", test = "score", K = grm, verbose = FALSE, eps = 1e-2
)
cat(variance / (1 + variance), signs * sqrt(result$score))
