# Writes reference.json. Run it from this folder.
library(survival)

cox <- function(formula, data) {
  fit <- coxph(formula, data)
  list(estimate = unname(coef(fit)), se = sqrt(diag(as.matrix(vcov(fit))))[seq_along(coef(fit))])
}
channing <- subset(boot::channing, exit > entry)
frail <- coxph(Surv(time, status) ~ age + sex + frailty(id, dist = "gaussian"), kidney)

curves <- function(fit, times, horizon) {
  at <- summary(fit, times)
  table <- rbind(summary(fit, rmean = horizon)$table)
  list(
    times = times, survival = c(at$surv), se = c(at$std.err),
    median = unname(table[, "median"]), mean = unname(table[, "rmean"]),
    mean_se = unname(table[, "se(rmean)"])
  )
}
plain <- coxph(Surv(time, status) ~ age + sex, lung)

jsonlite::write_json(
  list(
    plain = cox(Surv(time, status) ~ age + sex, lung),
    strata = cox(Surv(time, status) ~ trt + karno + strata(celltype), veteran),
    entry = cox(Surv(entry, exit, cens) ~ sex, channing),
    varying = cox(Surv(start, stop, event) ~ age + year + surgery + transplant, heart),
    frailty = list(
      estimate = unname(coef(frail)), se = sqrt(diag(frail$var)),
      sd = sqrt(frail$history[[1]]$theta)
    ),
    plain_curves = curves(
      survfit(plain, data.frame(age = c(50, 70), sex = 2:1)), c(90, 365, 730), 730
    ),
    strata_curves = curves(
      survfit(Surv(time, status) ~ sex, lung), c(90, 365, 730), 730
    ),
    entry_curves = curves(
      survfit(Surv(entry, exit, cens) ~ 1, channing, start.time = 816),
      c(900, 1000, 1100), 1150
    )
  ),
  "reference.json",
  pretty = TRUE, digits = 6
)
