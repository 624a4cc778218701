# Time one fit by brms. The argument is a JSON job from beside_brms.py.
job <- jsonlite::fromJSON(commandArgs(TRUE))
suppressMessages(library(brms))
options(cmdstanr_write_stan_file_dir = job$programs, brms.backend = "cmdstanr", warn = -1)

data <- read.csv(file.path(job$folder, "data.csv"), stringsAsFactors = TRUE, na.strings = "")
for (name in names(job$levels)) {
  data[[name]] <- factor(data[[name]], job$levels[[name]], ordered = name %in% job$ordered)
}
call <- str2lang(paste0("brm(", job$arguments, ", data = data, refresh = 0, silent = 2)"))
run <- function(...) suppressMessages(eval(as.call(c(as.list(call), list(...)))))

invisible(run(chains = 1, iter = 2, seed = 1)) # Compiles, and loads what is loaded lazily.
cat("started\n")
flush(stdout())
taken <- system.time(fit <- run(iter = job$iterations, cores = job$cores, seed = 1))

draws <- posterior::as_draws_array(fit)
draws <- draws[, , !posterior::variables(draws) %in% c("lp__", "lprior")]
table <- posterior::summarise_draws(draws, "mean", "sd", "ess_bulk", "ess_tail")
chains <- rstan::get_elapsed_time(fit$fit)
result <- list(
  seconds = taken[["elapsed"]],
  processor = sum(taken[-3]),
  sampling = sum(chains[, "sample"]) / job$cores,
  ess = min(table$ess_bulk, table$ess_tail, na.rm = TRUE),
  mean = as.list(setNames(table$mean, table$variable)),
  sd = as.list(setNames(table$sd, table$variable))
)
jsonlite::write_json(result, file.path(job$folder, "result.json"), auto_unbox = TRUE, digits = NA)
