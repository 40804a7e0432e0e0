# Times feols on a data frame in memory. Arguments: a folder of float64 columns, the formula, the
# cluster, and the threads. It prints the best seconds, the slopes and their standard errors.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(fixest))
setFixest_notes(FALSE)
setFixest_nthreads(as.integer(arguments[4]))
paths <- list.files(arguments[1], full.names = TRUE)
columns <- lapply(paths, function(path) readBin(path, "double", file.size(path) / 8))
panel <- as.data.frame(setNames(columns, basename(paths)))
for (name in c("worker", "firm", "year", "kind")) panel[[name]] <- as.integer(panel[[name]])

best <- Inf
spent <- 0
for (round in 1:5) {
  seconds <- system.time(
    fit <- feols(as.formula(arguments[2]), panel, cluster = arguments[3], lean = TRUE)
  )[["elapsed"]]
  best <- min(best, seconds)
  spent <- spent + seconds
  if (spent > 5) break
}
slopes <- grep("^x", names(coef(fit)))
cat(sprintf("%.17g", c(best, coef(fit)[slopes], se(fit)[slopes])))
