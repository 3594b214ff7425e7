# Compute bigsnpr's held-out probabilities for the prediction benchmark.
# Usage: Rscript prediction.R BED TABLE... writes TABLE.peers for each TABLE.
suppressPackageStartupMessages(library(bigsnpr))

arguments <- commandArgs(trailingOnly = TRUE)
study <- snp_attach(snp_readBed(arguments[1], backingfile = tempfile()))
genotypes <- study$genotypes
chromosomes <- as.integer(factor(study$map$chromosome))

predict_lasso <- function(train, test) {
  model <- big_spLogReg(genotypes, train$status, ind.train = train$row, K = 10, warn = FALSE)
  predict(model, genotypes, ind.row = test$row)
}

# Score `sample_indices` at each p-value threshold, by marginal effects of SNPs clumped at r2 = 0.2.
compute_scores <- function(train, sample_indices) {
  scan <- big_univLinReg(genotypes, train$status, ind.train = train$row)
  scan$score[is.na(scan$score)] <- 0
  neg_log_p <- -predict(scan)
  lead_snps <- snp_clumping(genotypes, chromosomes, ind.row = head(train$row, 500), S = neg_log_p,
                            thr.r2 = 0.2, size = 150, exclude = which(neg_log_p < 0.3))
  snp_PRS(genotypes, scan$estim[lead_snps], ind.test = sample_indices, ind.keep = lead_snps,
          lpS.keep = neg_log_p[lead_snps], thr.list = c(0.3, 0.6, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 7.3))
}

# Tune the threshold and the slope on 20% of `train`, then estimate the effects on all of `train`.
predict_clumping <- function(train, test) {
  is_tuning <- seq_len(nrow(train)) %% 5 == 0
  scores <- scale(compute_scores(train[!is_tuning, ], train$row[is_tuning]), scale = FALSE)
  threshold_index <- which.max(apply(scores, 2, AUC, target = train$status[is_tuning]))
  beta <- coef(glm(train$status[is_tuning] ~ scores[, threshold_index], family = binomial))
  test_scores <- compute_scores(train, test$row)[, threshold_index]
  plogis(beta[1] + max(beta[2], 0, na.rm = TRUE) * (test_scores - mean(test_scores)))
}

for (table_path in arguments[-1]) {
  set.seed(1)
  samples <- read.delim(table_path)
  samples$row <- samples$row + 1L
  train <- samples[samples$training == "True", ]
  test <- samples[samples$training == "False", ]
  risks <- data.frame(lasso = predict_lasso(train, test), clumping = predict_clumping(train, test))
  write.table(risks, paste0(table_path, ".peers"), sep = "\t", row.names = FALSE, quote = FALSE)
}
