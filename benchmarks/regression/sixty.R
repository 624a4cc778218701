# Fit some of the sixty by maximum likelihood. The argument is a folder with jobs.json,
# from sixty.py. Each fit leaves there its seconds and its rows' linear predictors.
suppressMessages({
  library(glmmTMB)
  library(mgcv)
  library(survival)
})
options(warn = -1)
invisible(Sys.setlocale("LC_COLLATE", "C")) # Labels sort as in Python.
setwd(commandArgs(TRUE))

# Each helper fits, and returns a function for the predictors, which is off the clock.
later <- function(fit, read = predict) {
  force(fit)
  function() read(fit)
}
tmb <- function(family, model = formula, ...) {
  # On raw columns glmmTMB can stop far from the maximum, so it gets them scaled.
  for (name in intersect(c("x", "z"), names(data))) data[[name]] <- data[[name]] / sd(data[[name]])
  unit <- if (family$family == "gaussian") sd(data$y) else 1
  data$y <- if (unit == 1) data$y else data$y / unit
  later(glmmTMB(model, data, family, ...), \(fit) unit * predict(fit))
}
smooth <- function(family = gaussian(), model = formula, ...) {
  later(gam(model, family, data, method = "REML", ...))
}
glm_fit <- function(family) {
  later(glm(formula, family, data, start = coef(glm(formula, Gamma("log"), data))))
}
part_fit <- function(model, rows, family = gaussian()) {
  fit <- glmmTMB(update(formula, model), data[rows, ], family)
  later(fit, \(fit) model.matrix(formula, data) %*% fixef(fit)$cond)
}
skew_fit <- function() { # From its own start, glmmTMB's gradient is not a number.
  line <- lm(y ~ I(x / sd(x)) + I(z / sd(z)) + f, data)
  slant <- sign(mean(resid(line)^3)) # It would not cross 0, where the likelihood is level.
  tmb(skewnormal(), start = list(beta = coef(line), betadisp = log(sigma(line)), psi = slant))
}
quantile_fit <- function(tau) later(quantreg::rq(formula, tau, data), fitted)
weibull_fit <- function() {
  mean_time <- \(fit) predict(fit, type = "lp") + lgamma(1 + fit$scale)
  later(survreg(formula, data), mean_time)
}
cox_fit <- function() later(coxph(formula, data))
ordinal_fit <- function() {
  fit <- ordinal::clm(update(formula, factor(y) ~ .), data = data)
  later(fit, \(fit) model.matrix(formula, data)[, -1] %*% fit$beta)
}
label_fit <- function() {
  fit <- nnet::multinom(formula, data, trace = FALSE, maxit = 1000, reltol = 1e-12)
  later(fit, \(fit) model.matrix(formula, data) %*% t(coef(fit)))
}
gls_fit <- function(structure) later(gls(y ~ x, data, structure), fitted)
power_fit <- function() {
  start <- list(power = coef(lm(log(y) ~ log(x), data))[[2]])
  later(nls(y ~ x^power, data, start, algorithm = "plinear"), fitted)
}

for (job in jsonlite::fromJSON("jobs.json", simplifyDataFrame = FALSE)) try({
  data <- read.csv(paste0(job$name, ".csv"), stringsAsFactors = TRUE, strip.white = TRUE)
  for (name in intersect(c("g", "h"), names(data))) data[[name]] <- factor(data[[name]])
  data$one <- factor(1)
  steps <- min(40, length(unique(data$t)))
  formula <- try(as.formula(job$formula), silent = TRUE)
  for (run in 1:2) { # The first loads what is loaded lazily, which a long fit hides.
    start <- Sys.time()
    predictors <- suppressMessages(eval(str2lang(job$peer)))
    seconds <- as.numeric(Sys.time() - start, units = "secs")
    if (seconds > 3) break
  }
  found <- list(seconds = seconds, predictors = unname(as.matrix(predictors())))
  jsonlite::write_json(found, paste0(job$name, ".json"), digits = NA, na = "null")
})
