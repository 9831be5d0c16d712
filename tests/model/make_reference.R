# Writes the synthetic data and R's answers on it, so that the tests need no R.
#   Rscript tests/model/make_reference.R
suppressMessages({
  library(splines); library(mgcv); library(sandwich); library(clubSandwich)
  library(nnet); library(lmtest); library(jsonlite)
})
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))

set.seed(1)
n <- 300
d <- data.frame(
  age = round(runif(n, 20, 80), 2), motion = round(rexp(n), 3),
  sex = sample(c("f", "m"), n, TRUE), site = sample(letters[1:5], n, TRUE, 1:5),
  edu = sample(c(8, 10, 12, 14, 16, 18, 21), n, TRUE, c(1, 1, 9, 1, 3, 1, 1)),
  family = sprintf("g%02d", sample(20, n, TRUE, 6:25)), school = sprintf("s%02d", sample(60, n, TRUE)),
  volume = round(rnorm(n, 1.5e6, 1e5)), w = round(runif(n, 0.3, 3), 2),
  trials = sample(2:9, n, TRUE), exposure = round(runif(n, 0.8, 1.3), 2), off = round(runif(n, 0, 0.1), 3)
)
level <- function(x) rnorm(nlevels(factor(x)))[factor(x)]
confounding <- with(d, sin(age / 9) * (1 + 0.5 * (sex == "m")) + 0.6 * cos(2 * motion) +
  0.4 * level(site) + 0.3 * level(family) + 0.5 * level(school))
signal <- rnorm(n)
eta <- confounding + 0.4 * signal
d$pred <- round(0.6 * confounding + signal + rnorm(n), 4)
d$other <- round(signal + rnorm(n), 4)
d$y <- round(eta + rnorm(n) * (1 + (d$site == "e")), 4)
d$case <- rbinom(n, 1, plogis(eta))
d$share <- rbinom(n, d$trials, plogis(eta)) / d$trials
d$count <- rpois(n, d$exposure * exp(2.5 + eta / 5))
d$cost <- round(rgamma(n, 12, 12 / exp(1 + eta / 8)), 4)
d$class <- c("x", "y", "z")[max.col(cbind(0, eta, signal) - log(matrix(rexp(3 * n), n)))]
write.csv(d, file.path(here, "data.csv"), row.names = FALSE, quote = FALSE)
d <- read.csv(file.path(here, "data.csv"), stringsAsFactors = TRUE)

tight <- glm.control(1e-15, 500)
join <- function(outcome, ...) paste(outcome, "~", paste(c(...), collapse = " + "))
fit <- function(text, family, link, weights, offset) {
  d$.w <- if (is.null(weights)) rep(1, n) else d[[weights]]
  d$.o <- if (is.null(offset)) rep(0, n) else d[[offset]]
  call <- list(as.formula(text), data = d, weights = quote(.w), offset = quote(.o))
  if (family == "gaussian" && link == "identity") return(do.call(lm, call))
  call <- c(call, list(family = do.call(family, list(link = link)), control = tight))
  model <- do.call(glm, call)
  # glm reports the weights of its last step but one, so settle them.
  for (i in 1:8) model <- do.call(glm, c(call, list(start = coef(model))))
  model
}

parametric <- function(outcome, confounds, prediction = "pred", family = "gaussian",
                       link = "identity", weights = NULL, offset = NULL, robust = FALSE) {
  model <- function(...) fit(join(outcome, ...), family, link, weights, offset)
  full <- model(confounds, prediction); small <- model(confounds); alone <- model(prediction)
  table <- coef(summary(full))
  block <- setdiff(rownames(table), names(coef(small)))
  wald <- function(v) drop(coef(full)[block] %*% solve(v[block, block], coef(full)[block]))
  known <- family %in% c("binomial", "poisson")
  kind <- if (known) "LRT" else "F"
  last <- function(table) table[2, ncol(table)]
  case <- list(
    formula = join(outcome, confounds, prediction), family = family, link = link,
    weights = weights, offset = offset,
    deviances = sapply(list(model("1"), small, alone, full), deviance),
    residual_dfs = sapply(list(model("1"), small, alone, full), df.residual),
    names = I(rownames(table)), params = I(table[, 1]), bse = I(table[, 2]), pvalues = I(table[, 4]),
    fitted = head(fitted(full), 5), wald = wald(vcov(full)),
    pvalue = last(anova(small, full, test = kind)),
    confounds_pvalue = if (confounds != "1") last(anova(alone, full, test = kind))
  )
  if (inherits(full, "glm")) {
    case$score <- anova(small, full, test = "Rao")$Rao[2] / summary(full)$dispersion
  }
  dropped <- drop1(full, test = kind)[-1, ]
  # For an estimated scale, drop1.glm divides by the mean deviance, and anova.glm by Pearson's.
  case$drop1 <- lapply(setNames(nm = rownames(dropped)), function(term) {
    less <- model(paste(confounds, "+", prediction, "-", term))
    list(df = dropped[term, "Df"], deviance = deviance(less) - deviance(full),
         pvalue = if (known || !inherits(full, "glm")) dropped[term, ncol(dropped)]
                  else last(anova(less, full, test = "F")))
  })
  if (robust) {
    for (type in paste0("HC", 0:3)) {
      v <- vcovHC(full, type)
      case$robust[[type]] <- list(bse = sqrt(diag(v)), wald = wald(v),
        pvalues = coeftest(full, v, df = if (known) Inf else df.residual(full))[, 4])
    }
    # CR2 belongs to the whitened model: weights, prior or working, are inverse variances.
    root <- sqrt(full$weights)
    X <- model.matrix(full) * root
    whitened <- lm(drop(X %*% coef(full)) + full$residuals * root ~ 0 + X)
    v <- vcovCR(whitened, d$family, "CR2")
    each <- coef_test(whitened, v, test = "Satterthwaite")
    joint <- Wald_test(whitened, constrain_zero(match(block, rownames(table))), v, test = "HTZ")
    case$cluster <- list(bse = each$SE, df = each$df_Satt, pvalues = each$p_Satt,
                         F = joint$Fstat, df_denom = joint$df_denom, pvalue = joint$p_val)
  }
  case
}

usual <- "age + sex + site"
cases <- list(
  ols = parametric("y", usual, robust = TRUE),
  ols_weights = parametric("y", usual, weights = "w", robust = TRUE),
  ols_offset = parametric("y", usual, offset = "motion"),
  ols_block = parametric("y", usual, "pred + other", robust = TRUE),
  ols_curve = parametric("y", usual, "ns(pred, df = 3)", robust = TRUE),
  ols_by_sex = parametric("y", usual, "pred + pred:sex"),
  no_confounds = parametric("y", "1", robust = TRUE),
  interactions = parametric("y", "age * sex + sex * site"),
  nested_slopes = parametric("y", "site + site:age"),
  bs = parametric("y", "bs(age, df = 6) + site"),
  bs_knots = parametric("y", "bs(age, knots = c(30, 55), degree = 2)"),
  bs_ties = parametric("y", "bs(edu, df = 6)"),
  ns = parametric("y", "ns(age, df = 4) + sex"),
  ns_ties = parametric("y", "ns(edu, df = 4)"),
  ns_boundary = parametric("y", "ns(age, df = 3, Boundary.knots = c(30, 70))"),
  poly = parametric("y", "poly(age, 3) + log(motion + 1) + I(motion^2)"),
  raw_cubic = parametric("y", "volume + I(volume^2) + I(volume^3)"),
  relevel = parametric("y", "relevel(site, ref = 'c') + factor(edu)"),
  sum = parametric("y", "C(site, contr.sum) + age"),
  helmert = parametric("y", "C(site, contr.helmert) + age"),
  ordered = parametric("y", "C(site, contr.poly) + age"),
  logit_block = parametric("case", usual, "pred + other", "binomial", "logit", robust = TRUE),
  trials = parametric("share", usual, "pred", "binomial", "logit", "trials", robust = TRUE),
  rate = parametric("count", paste(usual, "+ offset(log(exposure))"), "pred", "poisson", "log")
)
# The offset belongs to all four models.
cases$rate$deviances[c(1, 3)] <- sapply(c("1", "pred"), function(x)
  deviance(glm(join("count", x, "offset(log(exposure))"), poisson, d, control = tight)))
cases$rate$confounds_pvalue <- with(cases$rate, pchisq(deviances[3] - deviances[4], 6, lower.tail = FALSE))

binary <- c("logit", "probit", "cloglog"); counts <- c("log", "identity", "sqrt")
families <- list(
  gaussian = list("cost", c("log", "inverse")), binomial = list("case", binary),
  quasibinomial = list("share", binary), poisson = list("count", counts),
  quasipoisson = list("count", counts), Gamma = list("cost", c("inverse", "log", "identity"))
)
for (family in names(families)) for (link in families[[family]][[2]]) {
  outcome <- families[[family]][[1]]
  name <- paste(tolower(family), link, sep = "_")
  cases[[name]] <- parametric(outcome, usual, "pred", family, link, robust = TRUE)
  cases[[paste0(name, "_weights_offset")]] <-
    parametric(outcome, usual, "pred", family, link, "trials", "off")
}

# Clusters that are also a term, or that hold a term's levels.
clustered <- lapply(c("y ~ age + family + pred", "y ~ age + sex + family + pred + other"), function(text) {
  model <- lm(text, d)
  v <- vcovCR(model, d$family, "CR2")
  joint <- Wald_test(model, constrain_zero("pred|other", reg_ex = TRUE), v, test = "HTZ")
  list(formula = text, F = joint$Fstat, df_denom = joint$df_denom, pvalue = joint$p_val)
})

multinomial <- lapply(list(plain = NULL, weights = "trials"), function(weights) {
  d$.w <- if (is.null(weights)) rep(1, n) else d[[weights]]
  model <- function(...) multinom(join("class", ...), d, weights = .w, Hess = TRUE,
                                  reltol = 1e-16, maxit = 5000, trace = FALSE)
  confounds <- "scale(age) + site"
  full <- model(confounds, "pred + other")
  list(formula = join("class", confounds, "pred + other"), weights = weights,
       deviances = sapply(list(model("1"), model(confounds), model("pred + other"), full), deviance),
       params = t(coef(full)), bse = t(summary(full)$standard.errors), fitted = head(fitted(full), 5),
       site_drop = deviance(model("scale(age) + pred + other")) - deviance(full))
})

smooths <- list(
  one = "s(age, k = 20, bs = 'cr')",
  small = "s(age, k = 5, bs = 'cr') + site",
  ties = "s(edu, k = 7, bs = 'cr') + s(age, k = 10, bs = 'cr')",
  several = "s(age, k = 20, bs = 'cr') + s(motion, k = 20, bs = 'cr') + site",
  by_factor = "sex + s(age, k = 10, bs = 'cr', by = sex)",
  by_number = "s(age, k = 10, bs = 'cr', by = motion)",
  tensor = "te(age, motion, k = 5, bs = 'cr')",
  random = "s(site, bs = 're') + age",
  random_wide = "s(school, bs = 're') + s(age, k = 10, bs = 'cr') + sex",
  random_two = "s(school, bs = 're') + s(family, bs = 're')"
)
additive <- list()
smooth_case <- function(outcome, terms, family, link, weights = NULL) {
  d$.w <- if (is.null(weights)) rep(1, n) else d[[weights]]
  model <- gam(as.formula(join(outcome, terms)), do.call(family, list(link = link)), d,
               weights = .w, method = "REML")
  list(formula = join(outcome, terms, "pred"), family = family, link = link, weights = weights,
       explained = 1 - deviance(model) / model$null.deviance, edf = sum(model$edf))
}
for (name in names(smooths)) {
  additive[[paste0(name, "_gaussian")]] <- smooth_case("y", smooths[[name]], "gaussian", "identity")
  additive[[paste0(name, "_binomial")]] <- smooth_case("case", smooths[[name]], "binomial", "logit")
  additive[[paste0(name, "_poisson")]] <- smooth_case("count", smooths[[name]], "poisson", "log")
}
additive$weights <- smooth_case("y", smooths$several, "gaussian", "identity", "w")
additive$trials <- smooth_case("share", smooths$several, "binomial", "logit", "trials")
additive$probit <- smooth_case("case", smooths$several, "binomial", "probit")
additive$gamma <- smooth_case("cost", smooths$several, "Gamma", "log")
additive$quasipoisson <- smooth_case("count", smooths$several, "quasipoisson", "log")

# One case a line keeps the files small and their differences readable.
store <- function(name, items) {
  text <- sapply(items, toJSON, auto_unbox = TRUE, digits = I(11), null = "null")
  keys <- if (is.null(names(items))) seq_along(items) else names(items)
  writeLines(c("{", paste0('"', keys, '": ', text, collapse = ",\n"), "}"), file.path(here, paste0(name, ".json")))
}
store("parametric", cases)
store("clustered", clustered)
store("multinomial", multinomial)
store("additive", additive)
