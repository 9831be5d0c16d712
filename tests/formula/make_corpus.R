# Writes corpus.csv and corpus.json: made-up data, and R's design for each formula of corpus.txt.
# Run it in this folder. A design is stored as its products with fixed waves, which is short.
suppressMessages({library(splines); library(survival); library(rms); library(mgcv)})
options(contrasts = c("contr.treatment", "contr.poly"))

set.seed(1)
n <- 120
draw <- function(...) sample(c(...), n, TRUE)
with_gaps <- function(x) replace(x, sample(n, 8), NA)
d <- data.frame(
  y = round(rnorm(n), 2), pred = round(rnorm(n), 2), age = round(runif(n, 20, 80), 1),
  sex = draw("f", "m"), educ = draw(8:20), site = draw("a", "b", "c"), centre = draw(1:4),
  smoker = draw(TRUE, FALSE), drinks = with_gaps(draw(TRUE, FALSE)),
  bmi = with_gaps(round(rnorm(n, 25, 3), 1)), diet = with_gaps(draw("fish", "meat", "vegan")),
  motion = round(runif(n, 0.05, 1.5), 2), visits = rpois(n, 2), share = round(runif(n, 0.1, 0.9), 2),
  stage = draw("early", "mid", "late"), dx = draw("case", "control"), pre = draw(20:40),
  post = draw(20:50), k = draw(0:5), n = draw(5:9), time = draw(1:30), status = draw(0:1),
  head.size = draw(50:60), `brain volume` = draw(900:1400), check.names = FALSE
)
write.csv(d, "corpus.csv", row.names = FALSE, quote = FALSE)
for (name in c("site", "diet", "dx")) d[[name]] <- factor(d[[name]])
d$stage <- ordered(d$stage, c("early", "mid", "late"))

wave <- function(rows) sin(rows^2)
products <- function(x, rows) unname(drop(wave(rows) %*% as.matrix(x)))
space <- function(x, rows) {
  decomposed <- qr(cbind(1, x))
  c(decomposed$rank, sum(qr.fitted(decomposed, wave(rows))^2))
}

penalised <- function(formula, data) {
  if (length(lme4::findbars(formula))) {
    parts <- lme4::lFormula(formula, data)
    return(list(frame = parts$fr, x = cbind(parts$X, t(as.matrix(parts$reTrms$Zt)))))
  }
  parts <- gam(formula, data = data, fit = FALSE)
  list(frame = parts$mf, x = parts$X)
}

design <- function(text, data) {
  formula <- as.formula(text)
  plain <- !grepl("\\(1 \\||\\b(s|te)\\(", text)
  if (plain) {
    frame <- model.frame(formula, data, drop.unused.levels = TRUE)
    x <- model.matrix(terms(frame), frame)
  } else {
    parts <- penalised(formula, data)
    frame <- parts$frame
    x <- parts$x
  }
  rows <- setdiff(seq_len(n), attr(frame, "na.action"))
  y <- frame[[1]]
  offset <- model.offset(frame)
  answer <- list(
    dropped = setdiff(seq_len(n), rows),
    response = products(if (is.factor(y)) as.integer(y) - 1 else unclass(y), rows),
    space = space(x, rows)
  )
  if (!is.null(offset)) answer$offset <- products(offset, rows)
  if (plain) {
    answer$columns <- sort(products(x[, -1], rows))
    tested <- grep("pred", attr(terms(frame), "term.labels"))
    confounds <- x[, !attr(x, "assign") %in% tested, drop = FALSE]
    answer$confounds <- space(confounds, rows)
    if (is.numeric(y) && NCOL(y) == 1 && !grepl("strata", text)) {
      y <- y - if (is.null(offset)) 0 else offset
      left <- function(columns) sum(qr.resid(qr(columns), y)^2)
      answer$partial_r2 <- 1 - left(x) / left(confounds)
    }
  }
  answer
}

entries <- character()
for (line in grep("^(#|$)| !! ", readLines("corpus.txt"), value = TRUE, invert = TRUE)) {
  if (startsWith(line, "[")) {
    data <- if (line == "[dot]") d[c("y", "pred", "age", "sex", "educ")] else d
    next
  }
  text <- sub(".* => ", "", line)
  answer <- jsonlite::toJSON(suppressWarnings(design(text, data)), digits = I(11))
  entries[text] <- paste0(jsonlite::toJSON(text, auto_unbox = TRUE), ":", answer)
}
writeLines(c("{", paste(entries, collapse = ",\n"), "}"), "corpus.json")
