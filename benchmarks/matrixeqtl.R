# Times MatrixEQTL. Arguments: a folder with the candidates as bytes, and y and the covariates as
# float64, each by column; and the count of rows. It prints the best seconds, and every t value.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(MatrixEQTL))
sliced <- function(name, kind, size) {
  path <- file.path(arguments[1], name)
  values <- readBin(path, kind, file.size(path) / size, size)
  data <- SlicedData$new(t(matrix(as.double(values), as.integer(arguments[2]))))
  data$ResliceCombined(2000)
  data
}
candidates <- sliced("candidates", "integer", 1)
y <- sliced("y", "double", 8)
covariates <- sliced("covariates", "double", 8)

best <- Inf
for (round in 1:4) {
  seconds <- system.time(
    found <- Matrix_eQTL_engine(candidates, y, covariates, NULL, 1, modelLINEAR, verbose = FALSE)
  )[["elapsed"]]
  best <- min(best, seconds)
}
tests <- found$all$eqtls
cat("\n", sprintf("%.17g", c(best, tests$statistic[order(as.integer(sub("row", "", tests$snps)))])))
