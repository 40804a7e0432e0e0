# Times feols on a data frame in memory, clustered by worker. Arguments: a folder of float64 columns,
# the formula, a pattern of terms, and the threads. It prints the best seconds, and then those terms'
# slopes and standard errors in the last model.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(fixest))
setFixest_notes(FALSE)
setFixest_nthreads(as.integer(arguments[4]))
paths <- list.files(arguments[1], full.names = TRUE)
columns <- lapply(paths, function(path) readBin(path, "double", file.size(path) / 8))
panel <- as.data.frame(setNames(columns, basename(paths)))
keys <- intersect(names(panel), c("worker", "firm", "year", "kind", "cohort"))
panel[keys] <- lapply(panel[keys], as.integer)
times <- if (grepl("l(", arguments[2], fixed = TRUE)) ~ worker + year
lean <- !grepl("sunab", arguments[2])  # Its averages need the rows.

best <- Inf
for (round in 1:4) {
  seconds <- system.time(
    fit <- feols(as.formula(arguments[2]), panel, cluster = "worker", lean = lean, panel.id = times)
  )[["elapsed"]]
  best <- min(best, seconds)
  if (seconds > 30) break
}
if (inherits(fit, "fixest_multi")) fit <- fit[[length(fit)]]
slopes <- grep(arguments[3], names(coef(fit)))
cat(sprintf("%.17g", c(best, coef(fit)[slopes], se(fit)[slopes])))
