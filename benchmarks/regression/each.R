# Fit each gene of a file in a loop, and write a coefficient's estimates. Print the
# seconds on the clock and of the processor. Arguments are from each.py.
given <- commandArgs(TRUE)
suppressWarnings(suppressMessages(library(glmmTMB)))
options(warn = -1)
data <- read.csv(given[1], stringsAsFactors = TRUE)
formula <- as.formula(given[2])
family <- eval(str2lang(given[3]))

one <- function(rows) coef(summary(glmmTMB(formula, rows, family)))$cond["x", 1:2]
for (i in 1:3) one(data[data$gene == 0, ]) # Loads what is loaded lazily.
time <- system.time(found <- sapply(split(data, data$gene), one))
write.csv(t(found), given[4], row.names = FALSE)
cat(time[["elapsed"]], time[["user.self"]] + time[["sys.self"]], "\n")
