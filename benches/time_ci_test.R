# Print the mean seconds per ci.test, then each statistic. Arguments: a matrix file whose last
# column is the status, and a file with three column indices (x, z1, z2) per test.
suppressMessages(library(bnlearn))
arguments <- commandArgs(trailingOnly = TRUE)
codes <- read.table(arguments[1], colClasses = "factor")
triples <- as.matrix(read.table(arguments[2]))
tables <- lapply(seq_len(nrow(triples)), function(row) {
  setNames(codes[c(triples[row, ], ncol(codes))], c("x", "z1", "z2", "status"))
})
seconds <- system.time(
  statistics <- vapply(tables, function(table) {
    ci.test("x", "status", c("z1", "z2"), data = table, test = "mi")$statistic
  }, 0)
)
cat(format(c(seconds[["elapsed"]] / nrow(triples), statistics), digits = 12))
