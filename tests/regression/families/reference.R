# Writes reference.json. The argument is a folder of tables, from test_reference.py:
#   python -m tests.regression.families.test_reference FOLDER && Rscript reference.R FOLDER
read <- function(name) read.csv(file.path(commandArgs(TRUE), paste0(name, ".csv")))
estimates <- function(table) list(estimate = unname(table[, 1]), error = unname(table[, 2]))
tmb <- function(...) estimates(summary(glmmTMB::glmmTMB(...))$coefficients$cond)
ml <- function(...) estimates(summary(glm(..., control = list(maxit = 500)))$coefficients)

tweedie <- expand.grid(
  y = c(0, 1e-6, 0.03, 1, 7, 300), mu = c(0.05, 40), phi = c(0.02, 0.8, 30),
  power = c(1.05, 1.4, 1.9)
)
tweedie$density <- with(tweedie, mapply(function(...) mgcv::ldTweedie(...)[1], y, mu, power, phi))
wald <- expand.grid(y = c(1e-3, 0.2, 3, 500), mu = c(0.1, 5), lam = c(0.05, 20))
tail <- function(lower) with(wald, statmod::pinvgauss(y, mu, lam, lower.tail = lower, log.p = TRUE))
wald <- cbind(wald, below = tail(TRUE), above = tail(FALSE))

ozone <- Ozone ~ Temp + Wind
air <- read("airquality")
fringe <- read("fringe")
pension <- pension ~ tenure + educ + union
rq <- function(tau) estimates(summary(quantreg::rq(foodexp ~ income, tau, read("engel")), se = "ker")$coefficients)
fits <- list(
  tweedie = tmb(pension, fringe, family = glmmTMB::tweedie()),
  hurdle_gamma = tmb(pension, fringe, family = glmmTMB::ziGamma("log"), ziformula = ~1),
  zero_inflated_beta = tmb(I(pension / annearn) ~ tenure + educ + union, fringe,
    family = glmmTMB::beta_family(), ziformula = ~1),
  beta_binomial = tmb(cbind(incidence, size - incidence) ~ factor(period), read("cbpp"),
    family = glmmTMB::betabinomial()),
  wald = ml(ozone, inverse.gaussian("log"), air, start = c(3, 0, 0)),
  `gaussian log` = ml(ozone, gaussian("log"), air),
  `gaussian inverse` = ml(ozone, gaussian("inverse"), air, start = c(0.02, 0, 0)),
  `gamma inverse` = ml(ozone, Gamma("inverse"), air),
  `gamma identity` = ml(ozone, Gamma("identity"), air, start = c(40, 0, 0)),
  `poisson identity` = ml(breaks ~ wool + tension, poisson("identity"), read("warpbreaks")),
  `bernoulli log` = ml(low ~ lwt + smoke, binomial("log"), read("birthwt"), start = c(-1, 0, 0)),
  `quantile 0.25` = rq(0.25),
  `quantile 0.9` = rq(0.9)
)
jsonlite::write_json(list(tweedie = tweedie, wald = wald, fits = fits), "reference.json",
  dataframe = "columns", digits = I(13))
