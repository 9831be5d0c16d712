# worker.py's measurement, for a peer in R.
args <- as.list(setNames(commandArgs(TRUE), c("code", "warmup", "data", "repeats", "long", "output")))
code <- parse(args$code)
read <- function(path) read.csv(path, stringsAsFactors = TRUE)
resident <- function(field) {
  1024 * as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE)))
}
measure <- function(d) {
  force(d)
  gc()
  cat("5", file = "/proc/self/clear_refs")
  memory <- resident("VmRSS")
  time <- system.time(answers <- eval(code, list(d = d)), gcFirst = FALSE)
  list(wall = time[[3]], cpu = time[[1]] + time[[2]], memory = resident("VmHWM") - memory, answers = answers)
}

invisible(measure(read(args$warmup)))
d <- read(args$data)
runs <- list(measure(d))
while (length(runs) < as.numeric(args$repeats) && runs[[length(runs)]]$wall < as.numeric(args$long)) {
  runs <- c(runs, list(measure(d)))
}
jsonlite::write_json(runs, args$output, auto_unbox = TRUE, digits = NA)
