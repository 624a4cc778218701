# Rscript likelihood.R FILE, where FILE has AER's Affairs as CSV.
library(ordinal)
library(survival)
data <- read.csv(commandArgs(TRUE))
data <- transform(data, y = ordered(rating), parent = 1 * (children == "yes"), id = seq_along(age))
describe <- function(fit, sign = 1) {
  list(estimate = unname(sign * coef(fit)), error = unname(sqrt(diag(vcov(fit)))))
}
long <- transform(merge(data, data.frame(k = 1:5)), at = factor(k))

# Stopping ratios are logistic regressions among the rows that reach each label.
steps <- subset(long, k <= pmin(rating, 4))
sratio <- glm(k == rating ~ 0 + at + yearsmarried + at:parent, binomial, steps)
# Adjacent categories are a conditional logistic regression among a row's labels.
long$passed <- -outer(long$k, 1:4, ">")
acat <- clogit(k == rating ~ passed + I(k * yearsmarried) + I(k * parent) + strata(id), long)
even <- clm(y ~ yearsmarried + parent, data = data, link = "probit", threshold = "equidistant")
scaled <- clm(y ~ yearsmarried + parent, scale = ~parent, data = data, link = "cloglog")
partial <- clm(y ~ yearsmarried, nominal = ~parent, data = data)
jsonlite::write_json(
  list(
    sratio = describe(sratio, rep(c(1, -1), c(4, 5))),
    acat = describe(acat),
    equidistant = describe(even),
    disc = describe(scaled, rep(c(1, -1), c(6, 1))),
    cs = describe(partial, rep(c(1, -1, 1), c(4, 4, 1)))
  ),
  "likelihood.json",
  digits = 5
)
