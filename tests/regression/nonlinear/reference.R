# The reference values of test_curves.py.
library(nlme)
fit <- nlme(conc ~ SSfol(Dose, Time, lKe, lKa, lCl), Theoph,
            fixed = lKe + lKa + lCl ~ 1, random = pdDiag(lKa + lCl ~ 1))
print(summary(fit)$tTable[, 1:2])
print(intervals(fit, which = "var-cov"))
print(nls(population ~ top * plogis(a + b * year), carData::USPop,
          start = list(top = 400, a = -49, b = 0.025)))
