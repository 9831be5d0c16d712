# Writes files/clean.csv again in the formats that Python does not write. Run it in this folder.
d <- read.csv("files/clean.csv", stringsAsFactors = TRUE)
saveRDS(d, "files/clean.rds")
save(d, file = "files/clean.rda")
# As haven leaves an SPSS file: labelled codes, and a code that is declared as missing.
coded <- transform(d, site = haven::labelled(as.integer(site), c(A = 1L, B = 2L, C = 3L, D = 4L)))
coded$age <- haven::labelled_spss(replace(d$age, 1:2, 999), c(unknown = 999), na_values = 999)
saveRDS(coded, "files/labelled.rds")
haven::write_sas(transform(d, site = as.character(site), note = NULL), "files/clean.sas7bdat")
