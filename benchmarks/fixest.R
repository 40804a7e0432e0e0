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
for (name in c("worker", "firm", "year", "kind")) panel[[name]] <- as.integer(panel[[name]])
times <- if (grepl("l(", arguments[2], fixed = TRUE)) ~ worker + year

best <- Inf
for (round in 1:4) {
  seconds <- system.time(
    fit <- feols(as.formula(arguments[2]), panel, cluster = "worker", lean = TRUE, panel.id = times)
  )[["elapsed"]]
  best <- min(best, seconds)
  if (seconds > 30) break
}
if (inherits(fit, "fixest_multi")) fit <- fit[[length(fit)]]
slopes <- grep(arguments[3], names(coef(fit)))
cat(sprintf("%.17g", c(best, coef(fit)[slopes], se(fit)[slopes])))
