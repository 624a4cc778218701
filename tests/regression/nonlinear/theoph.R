# The reference values of test_curves.py.
library(nlme)
fit <- nlme(conc ~ SSfol(Dose, Time, lKe, lKa, lCl), Theoph,
            fixed = lKe + lKa + lCl ~ 1, random = pdDiag(lKa + lCl ~ 1))
print(summary(fit)$tTable[, 1:2])
print(intervals(fit, which = "var-cov"))
