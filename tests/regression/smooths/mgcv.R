# Writes mgcv.json: fitted values and standard errors on the link scale, in some rows.
library(mgcv)

air <- na.omit(airquality[c("Ozone", "Wind", "Temp")])
flock <- as.data.frame(ChickWeight)
chicks <- flock[flock$Diet == 3, ]
chicks$Chick <- factor(as.character(chicks$Chick))
weather <- data.frame(value = c(nottem), month = c(cycle(nottem)))

fitted <- function(formula, data, ..., widened = TRUE) {
  model <- gam(formula, data = data, method = "REML", ...)
  rows <- round(seq(1, nrow(data), length.out = 20))
  found <- predict(model, data[rows, ], se.fit = TRUE, unconditional = widened)
  list(rows = rows - 1, mean = c(found$fit), sd = c(found$se.fit))
}

jsonlite::write_json(list(
  by_factor = fitted(log(weight) ~ Diet + s(Time, by = Diet, bs = "cr"), flock),
  by_number = fitted(log(Ozone) ~ s(Temp, by = Wind, bs = "cr"), air),
  cycle = fitted(value ~ s(month, bs = "cc"), weather, knots = list(month = c(1, 13))),
  fs = fitted(weight ~ s(Time, bs = "cr") + s(Time, Chick, bs = "fs"), chicks),
  # The default of 30 is too few here: REML is better with 60, which foliax chooses.
  thin_plate = fitted(log(Ozone) ~ s(Wind, Temp, k = 60), air),
  te = fitted(Ozone ~ te(Wind, Temp), air, family = Gamma("log")),
  # The correction for its smoothing parameters fails here, and gives sds of up to 3.
  t2 = fitted(log(Ozone) ~ t2(Wind, Temp), air, widened = FALSE)
), "mgcv.json", digits = I(5))
