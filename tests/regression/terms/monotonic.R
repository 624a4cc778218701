# Writes monotonic.json, the posterior by brms. Run it from this folder.
library(brms)
data <- transform(
  datasets::esoph,
  age = as.integer(agegp), alcohol = as.integer(alcgp), y = ncases,
  n = ncases + ncontrols, tobacco = as.integer(tobgp) - 2.5
)
fit <- brm(
  y | trials(n) ~ 0 + Intercept + mo(alcohol) * tobacco + (mo(alcohol) | age),
  data, binomial(),
  c(
    prior(normal(0, 2), class = b), prior(normal(0, 1), class = sd), prior(lkj(2), class = cor),
    prior(dirichlet(c(2, 1, 1)), class = simo, coef = moalcohol1)
  ),
  iter = 4000, control = list(adapt_delta = 0.95), seed = 1, refresh = 0, backend = "cmdstanr"
)
table <- posterior::summarise_draws(fit, "mean", "sd", "mcse_mean", "mcse_sd")
table <- table[grepl("^(b|bsp|simo|sd|cor)_", table$variable), ]
jsonlite::write_json(table, "monotonic.json", digits = 5, pretty = TRUE)
