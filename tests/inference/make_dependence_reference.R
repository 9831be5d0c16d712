# R's answers for test_dependence.py. Run it from this folder: Rscript make_dependence_reference.R
library(sandwich)
library(clubSandwich)
library(survival)

d <- read.csv("../outcomes/clinical.csv")
d$rater <- seq_len(nrow(d)) %% 17
d$kin <- (seq_len(nrow(d)) - 1) %/% 12
# Both groupings must add variance, or predconf's floor on each would part from R's plain sum.
shift <- function(group, step) 2 * sin(step * group)
d$y <- d$y + shift(d$rater, 2) + shift(d$kin, 3)
d$pred <- d$pred + shift(d$rater, 5) + shift(d$kin, 7)
d$block <- (seq_len(nrow(d)) - 1) %/% 30

error <- function(matrix) sqrt(matrix["pred", "pred"])
linear <- lm(y ~ pred + age + site, d)
logistic <- glm(I(y > 0) ~ pred + age + site, binomial, d, control = list(epsilon = 1e-14))
plain <- function(fit, groups) error(vcovCL(fit, groups, type = "HC0", cadjust = FALSE))
cr2 <- function(groups) vcovCR(linear, groups, type = "CR2")
cox <- function(groups) coxph(Surv(time, event) ~ pred + age, d, cluster = groups)$var[1, 1]
cells <- paste(d$kin, d$rater)
answers <- list(
  one_way = plain(linear, ~kin),
  two_way = plain(linear, ~ kin + rater),
  two_way_logistic = plain(logistic, ~ kin + rater),
  two_way_hc2 = error(vcovCL(linear, ~ kin + rater, type = "HC2")),
  two_way_cr2 = error(cr2(d$kin) + cr2(d$rater) - cr2(cells)),
  two_way_df = min(sapply(list(d$kin, d$rater), function(x) coef_test(linear, cr2(x))$df_Satt[2])),
  jackknife = error(vcovCR(linear, d$block, type = "CR3")),
  jackknife_df = coef_test(linear, vcovCR(linear, d$block, type = "CR3"))$df_Satt[2],
  cox = sqrt(cox(d$kin))
)
writeLines(jsonlite::toJSON(answers, digits = 12, auto_unbox = TRUE, pretty = TRUE), "dependence.json")
