# Print the seconds of one fit. The argument is a JSON job from everyday.py.
job <- jsonlite::fromJSON(commandArgs(TRUE))
suppressMessages(library(job$package, character.only = TRUE))
options(mc.cores = job$cores, glmmTMB.cores = job$cores, warn = -1)

timed <- function(formula, data) {
  family <- eval(str2lang(job$family))
  start <- Sys.time()
  suppressMessages(eval(str2lang(job$call)))
  as.numeric(Sys.time() - start, units = "secs")
}

data <- read.csv(job$data, stringsAsFactors = TRUE)
formula <- as.formula(job$formula)
if (job$package != "rstanarm") { # A fit to a few rows loads what is loaded lazily.
  few <- data[seq(1, nrow(data), length.out = min(nrow(data), 200)), ]
  invisible(try(timed(formula, few), silent = TRUE))
}
cat("started\n")
flush(stdout())
cat(timed(formula, data), "\n")
