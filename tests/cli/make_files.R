# Writes files/clean.csv again in the formats that Python does not write. Run it in this folder.
d <- read.csv("files/clean.csv", stringsAsFactors = TRUE)
saveRDS(d, "files/clean.rds")
save(d, file = "files/clean.rda")
# As haven leaves an SPSS file: labelled codes, and a code that is declared as missing.
coded <- transform(d, site = haven::labelled(as.integer(site), c(A = 1L, B = 2L, C = 3L, D = 4L)))
coded$age <- haven::labelled_spss(replace(d$age, 1:2, 999), c(unknown = 999), na_values = 999)
saveRDS(coded, "files/labelled.rds")
haven::write_sas(transform(d, site = as.character(site), note = NULL), "files/clean.sas7bdat")

# The same rows, in the classes that R's columns come in. It prints the numbers that the tests hold.
odd <- d[c("site", "age", "income", "pred", "y")]
odd$series <- ts(d$pred)
odd$quarterly <- ts(d$pred, start = c(1990, 2), frequency = 4)
odd$scaled <- scale(d$pred)
odd$as_is <- I(d$pred)
odd$days <- as.difftime(d$pred, units = "days")
odd$gap_level <- addNA(replace(d$site, d$site == "A", NA))
odd$with_gaps <- replace(d$site, 1:2, NA)
odd$text_codes <- haven::labelled(as.character(d$site), c(North = "A", South = "B"))
odd$tagged <- haven::labelled(
  replace(as.numeric(d$age), 1:2, haven::tagged_na("a")), c(Refused = haven::tagged_na("a"))
)
odd$big <- structure(replace(d$age * 2^-1074, 1:2, -0), class = "integer64") # as bit64 stores it
odd$date <- as.Date("2020-01-01") + d$age
odd$moment <- as.POSIXct("2020-01-01", tz = "UTC") + d$age
odd$fields <- as.POSIXlt(odd$moment)
odd$list <- as.list(d$age)
odd$matrix <- cbind(a = d$age, b = d$income)
odd$nested <- d[c("age", "income")]
odd <- structure(
  c(odd, list(named = setNames(d$pred, paste0("row", 40:1)), twice = d$age, twice = d$income)),
  class = "data.frame", row.names = 1:40
)
saveRDS(odd, "files/odd-columns.rds")
for (term in c("site", "with_gaps")) {
  print(coef(summary(lm(reformulate(c("pred", term), "y"), odd)))["pred", "t value"], digits = 8)
}
# Text that does not say what its encoding is, as an old R on Windows saved it.
saveRDS(transform(d, site = paste0(site, "\xfc")), "files/cp1252.rds", version = 2)

# R stores these columns as a length, a start and a step.
countdown <- data.frame(y = sin(1:12), age = 12:1, below = -1:-12, text = as.character(12:1))
saveRDS(countdown, "files/countdown.rds")
twice <- compiler::cmpfun(function(x) 2 * x)
save(countdown, twice, file = "files/beside-function.RData")
