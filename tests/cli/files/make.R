# Writes the files in this folder: Rscript make.R. It needs haven and bit64.
# formats.sas7bcat.gz is from the catalog writer of ReadStat, the C library under haven.
library(haven)

plain <- data.frame(
  y = c(1.5, -2.25, 3, 0.5, 4),
  town = c("Zürich", "New York", 'The "Hague"', "Köln", "Zürich"),
  n = c(3L, NA, 1L, 0L, 7L),
  day = as.Date("2024-01-30") + c(0, 1, 2, NA, 40)
)
write.table(plain, "table.txt")

survey <- plain
survey$health <- labelled(
  c(3, 1, 4, 1, 3), c(poor = 1, fair = 2, good = 3, excellent = 4, unsure = 8)
)
survey$age <- labelled(c(31, 45, 99, 28, 60), c(refused = 99))
survey$trust <- labelled(c(1, 2, 3, 4, 5), c(none = 1, full = 5))
survey$school <- labelled(c(1, 2, 3, 1, 2), c(Central = 1, Central = 2, North = 3))

stata <- survey
stata$vote <- labelled(
  c(0, 1, tagged_na("a"), 1, 0), c(no = 0, yes = 1, refused = tagged_na("a"))
)
write_dta(stata, "survey.dta")

survey$vote <- labelled_spss(
  c(0, 1, 9, 1, 0), c(no = 0, yes = 1, refused = 9), na_values = 9
)
survey$sex <- labelled(c("m", "f", "f", "m", "f"), c(Male = "m", Female = "f"))
write_sav(survey, "survey.sav")

sas <- plain
sas$health <- structure(c(3, 1, 4, 1, 3), format.sas = "HEALTH")
write_xpt(sas, "survey.xpt")
suppressWarnings(write_sas(sas, "survey.sas7bdat"))

survey$dose <- factor(c("low", "high", NA, "low", "high"), c("low", "high"))
survey$arm <- factor(c("b", "a", "b", "a", "a"))
survey$ok <- c(TRUE, FALSE, NA, TRUE, TRUE)
survey$z <- scale(1:5, scale = FALSE)
survey$when <- as.POSIXct("2024-01-31 23:30", "America/New_York") + 3600 * 0:4
survey$wait <- as.difftime(c(12, 24, 36, NA, 6), units = "hours")
survey$id <- bit64::as.integer64(c("9007199254740993", "1", NA, "2", "3"))
survey$note <- c("a", NA, "NA", "b", "c")
survey$nested <- list(1, 1:2, "a", NULL, sum)
survey$pair <- cbind(1:5, 6:10)
saveRDS(tibble::as_tibble(survey), "survey.rds")
saveRDS(list(a = 1), "list.rds")

tips <- c("Pan_paniscus", "Homo_sapiens", "Gorilla_gorilla", "Pongo_abelii")
A <- matrix(c(1, 0.75, 0.5, 0, 0.75, 1.5, 0.5, 0, 0.5, 0.5, 2, 0, 0, 0, 0, 1), 4)
dimnames(A) <- list(tips, tips)
dir.create("matrices", showWarnings = FALSE)
write.csv(A, "matrices/csv.csv")
write.csv2(A, "matrices/csv2.csv")
write.csv(A, "matrices/no_row_names.csv", row.names = FALSE)
write.table(A, "matrices/table.txt")
write.table(A, "matrices/unquoted.txt", quote = FALSE)
write.table(A, "matrices/tabs.txt", quote = FALSE, sep = "\t")
write.table(A, "matrices/commas.csv", sep = ",")
write.csv(as.data.frame(as.table(A)), "matrices/entries.csv")
write.csv2(as.data.frame(as.table(A)), "matrices/entries2.csv", row.names = FALSE)
saveRDS(A, "matrices/matrix.rds")
saveRDS(as.data.frame(A), "matrices/frame.rds")
saveRDS(as.data.frame(as.table(A)), "matrices/entries.rds")
