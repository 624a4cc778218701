# The log marginal likelihood by the bridgesampling package, with densities written here.
#   Rscript bridge.R MODEL FOLDER
# FOLDER has data.csv, whose first column is y and whose others but `trials`, `seen` and
# `group` are the design, and draws.csv: the coefficients, then any other parameters.
suppressMessages(library(bridgesampling))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(file.path(arguments[2], "data.csv"))
draws <- as.matrix(read.csv(file.path(arguments[2], "draws.csv")))
x <- as.matrix(data[setdiff(names(data), c("y", "trials", "seen", "group"))])
y <- data$y
own <- seq_len(ncol(x))
half_normal <- function(value) log(2) + dnorm(value, log = TRUE)

# Each takes the linear predictor and the other parameters.
models <- list(
  wells = function(eta, rest) sum(dbinom(y, 1, plogis(eta), log = TRUE)),
  quine = function(eta, rest) {
    sum(dnbinom(y, size = rest, mu = exp(eta), log = TRUE)) + dgamma(rest, 2, 1, log = TRUE)
  },
  lung = function(eta, rest) {
    scale <- exp(eta) / gamma(1 + 1 / rest)
    rows <- ifelse(data$seen == 1, dweibull(y, rest, scale, log = TRUE),
                   pweibull(y, rest, scale, lower.tail = FALSE, log.p = TRUE))
    sum(rows) + dgamma(rest, 2, 1, log = TRUE)
  },
  cbpp = function(eta, rest) {
    chance <- plogis(eta + rest[1] * rest[-1][data$group])
    sum(dbinom(y, data$trials, chance, log = TRUE), dnorm(rest[-1], log = TRUE),
        half_normal(rest[1]))
  },
  housing = function(eta, rest) {  # The first threshold, and the gap to the second
    cuts <- c(-Inf, cumsum(rest), Inf)
    rows <- log(plogis(cuts[y + 2] - eta) - plogis(cuts[y + 1] - eta))
    sum(data$trials * rows, dnorm(cumsum(rest), 0, 3, log = TRUE), log(2))
  }
)
lower <- setNames(rep(-Inf, ncol(draws)), colnames(draws))
upper <- -lower
lower[grep("^positive", colnames(draws))] <- 0
log_posterior <- function(draw, data) {
  models[[arguments[1]]](drop(x %*% draw[own]), draw[-own]) +
    sum(dnorm(draw[own], 0, 3, log = TRUE))
}
set.seed(1)
found <- bridge_sampler(draws, log_posterior = log_posterior, data = NULL, lb = lower,
                        ub = upper, silent = TRUE)
cat(sprintf("%.4f %.4f\n", found$logml, sqrt(error_measures(found)$re2)))
