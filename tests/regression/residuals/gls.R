# Rscript gls.R FOLDER, where FOLDER has the tables of test_fits.py as CSV files.
library(nlme)
read <- function(name) read.csv(file.path(commandArgs(TRUE), paste0(name, ".csv")))
describe <- function(fit, ...) {
  list(estimate = unname(coef(fit)), error = unname(sqrt(diag(vcov(fit)))), rest = unname(c(...)))
}
correlation <- function(fit) coef(fit$modelStruct$corStruct, FALSE)

mmrm <- gls(bdi ~ pre + visit * treatment, read("depression"),
  correlation = corSymm(form = ~ as.integer(factor(visit)) | id),
  weights = varIdent(form = ~ 1 | visit)
)
ratios <- coef(mmrm$modelStruct$varStruct, FALSE, allCoef = TRUE)
ar <- gls(follicles ~ sine + cosine, read("ovaries"), corARMA(form = ~ day | Mare, p = 2))
car1 <- gls(weight ~ Time + Diet, read("rats"), corCAR1(0.99, form = ~ Time | Rat))
jsonlite::write_json(
  list(
    mmrm = describe(mmrm, correlation(mmrm), log(sigma(mmrm) * ratios[order(names(ratios))])),
    ar = describe(ar, sigma(ar), correlation(ar)),
    car1 = describe(car1, sigma(car1), -1 / log(correlation(car1)))
  ),
  "gls.json",
  digits = 5
)
