# Draws expressions of arithmetic, comparisons and logic, and stores R's value in each row.
# Usage: Rscript make_expressions.R [COUNT [FILE]]. The stored sample is the default, 300.
# To test another file, name it in the environment variable PREDCONF_EXPRESSIONS.
given <- commandArgs(TRUE)
count <- if (length(given)) as.integer(given[1]) else 300
path <- if (length(given) > 1) given[2] else "expressions.json"

d <- data.frame(
  x = c(-2.5, 0.25, 1, NA, 3.75, 0, -1, 2, NA, 0.5),
  z = c(1.5, NA, -0.75, 2, 0.125, 4, -1, -3, NA, 0),
  i = c(3L, -2L, 0L, 1L, NA, 5L, -1L, 2L, NA, 4L),
  j = c(2L, 2L, -3L, NA, 1L, 0L, 4L, 2L, 1L, -1L),
  a = c(TRUE, FALSE, NA, TRUE, FALSE, TRUE, FALSE, NA, NA, TRUE),
  b = c(FALSE, FALSE, TRUE, NA, NA, TRUE, TRUE, FALSE, NA, FALSE)
)
operators <- c("+", "-", "*", "+", "-", "*", "/", "%%", "%/%",
               "<", "<=", ">", ">=", "==", "!=", "&", "|", "&", "|")

# Parentheses are drawn at random, so that precedence decides most of the meaning.
draw <- function(depth) {
  if (depth == 0 || runif(1) < 0.15) {
    return(sample(if (runif(1) < 0.75) names(d) else c("2", "0.5", "3L", "1", "TRUE", "F"), 1))
  }
  inner <- draw(depth - 1)
  text <- switch(
    sample(5, 1, prob = c(14, 2, 2, 1, 1)),
    paste(inner, sample(operators, 1), draw(depth - 1)),
    paste0(sample(c("-", "!"), 1), inner),
    paste0(inner, "^", sample(c("2", "-1", "a", "j", "-b"), 1)),
    sprintf("%s(%s)", sample(c("abs", "is.na"), 1), inner),
    sprintf("ifelse(%s, %s, %s)", condition(depth - 1), inner, draw(depth - 1))
  )
  if (runif(1) < 0.35) paste0("(", text, ")") else text
}

# A constant condition is refused, as R then repeats the first row's value.
condition <- function(depth) {
  repeat if (grepl("\\b[xzijab]\\b", text <- draw(depth))) return(text)
}

set.seed(1)
entries <- character()
while (length(entries) < count) {
  text <- draw(sample(2:4, 1))
  # R's parser refuses chained comparisons, and a constant is no term.
  value <- tryCatch(suppressWarnings(eval(str2lang(text), d)), error = function(e) NULL)
  if (length(value) != nrow(d)) next
  answer <- list(logical = jsonlite::unbox(is.logical(value)), values = as.numeric(value))
  entries[text] <- sprintf('"%s":%s', text, jsonlite::toJSON(answer, digits = I(13)))
}
columns <- jsonlite::toJSON(as.list(d), na = "null")
writeLines(c(sprintf('{"data":%s,"answers":{', columns), paste(entries, collapse = ",\n"), "}}"), path)
