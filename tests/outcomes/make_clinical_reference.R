# Simulates clinical.csv, and stores R's answers for it. Run it in this folder.
suppressPackageStartupMessages({
  library(survival); library(survey); library(ordinal); library(MASS); library(mice)
  library(pROC); library(rms); library(jsonlite); library(splines)
})
set.seed(20)
n <- 360
d <- data.frame(age = round(runif(n, 30, 80), 1), site = sample(c("a", "b", "c"), n, TRUE))
d$pred <- round(0.03 * (d$age - 55) + rnorm(n), 2)
eta <- 0.5 * d$pred + 0.02 * (d$age - 55) + 0.4 * (d$site == "b")
d$y <- round(eta + rnorm(n), 3)
d$case <- rbinom(n, 1, plogis(eta - 0.5))
d$risk <- round(plogis(0.4 * d$pred - 0.3), 4)
d$count <- rnbinom(n, size = 2, mu = exp(0.5 * eta + 1))
d$grade <- as.integer(cut(eta + rlogis(n), c(-Inf, -1, 0, 1.5, Inf)))
latent <- rexp(n, 0.1 * exp(eta)); censor <- runif(n, 2, 25)
d$time <- ceiling(pmin(latent, censor)); d$event <- as.integer(latent < censor)
d$start <- floor(d$time * runif(n) * rbinom(n, 1, 0.5))
d$w <- round(runif(n, 0.5, 3), 2); d$k <- sample(1:3, n, TRUE)
d$family <- rep(1:90, each = 4)
d$stratum <- rep(1:12, each = 30); d$psu <- rep(rep(1:3, each = 10), 12)
d$gappy <- ifelse(runif(n) < 0.2 | (d$stratum == 1 & d$psu == 1), NA, d$age)
d$set <- rep(1:60, times = rep(c(4, 8), 30))
picked <- function(m) ave(eta + rlogis(n), d$set, FUN = function(x) rank(-x) <= m(length(x)))
d$one <- picked(function(size) 1); d$several <- picked(function(size) size / 2 - 1)
for (i in 1:5) d[[paste0("age", i)]] <- ifelse(is.na(d$gappy), round(runif(n, 30, 80), 1), d$age)
write.csv(d, "clinical.csv", row.names = FALSE)

of <- function(fit, ...) list(params = unname(coef(fit)), bse = unname(sqrt(diag(vcov(fit)))), ...)
ratio <- function(fit, ...) 2 * as.numeric(logLik(fit) - logLik(update(fit, . ~ . - pred, ...)))
likelihood <- function(fit) of(fit, statistic = ratio(fit), llf = as.numeric(logLik(fit)), aic = AIC(fit))
tight <- coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 100)
fine <- glm.control(epsilon = 1e-13, maxit = 200)
exact <- clm.control(gradTol = 1e-11, relTol = 1e-12)
grades <- function(fit) {
  order <- c(names(fit$beta), names(fit$alpha))
  list(params = unname(coef(fit)[order]), bse = unname(sqrt(diag(vcov(fit)))[order]),
       statistic = ratio(fit), llf = as.numeric(logLik(fit)), aic = AIC(fit))
}
surveyed <- function(fit, df = fit$df.residual) of(fit, pvalue = 2 * pt(-abs(coef(fit) / SE(fit))[["pred"]], df))
hazards <- function(fit) surveyed(fit, fit$degf.resid)
design <- svydesign(~psu, strata = ~stratum, weights = ~w, data = d, nest = TRUE)
negbin <- glm.nb(count ~ pred + age + site, d, control = fine)
block <- svyglm(y ~ pred + I(pred^2) + age, design)
fits <- list(
  cox = likelihood(coxph(Surv(time, event) ~ pred + age + site, d, control = tight)),
  cox_strata = likelihood(coxph(Surv(time, event) ~ pred + ns(age, df = 3) + strata(site), d, control = tight)),
  cox_entry = likelihood(coxph(Surv(start, time, event) ~ pred + age + offset(w / 5), d, control = tight)),
  cox_counts = likelihood(coxph(Surv(time, event) ~ pred + age, d, weights = k, robust = FALSE, control = tight)),
  cox_weights = of(coxph(Surv(time, event) ~ pred + age, d, weights = w, control = tight)),
  cox_robust = of(coxph(Surv(time, event) ~ pred + age + strata(site), d, robust = TRUE, control = tight)),
  cox_cluster = of(coxph(Surv(start, time, event) ~ pred + age, d, cluster = family, control = tight)),
  ordinal = grades(clm(ordered(grade) ~ pred + age + site, data = d, control = exact)),
  probit = grades(clm(ordered(grade) ~ pred + age, data = d, weights = k, link = "probit", control = exact)),
  clogit_one = likelihood(clogit(one ~ pred + age + strata(set), d, control = tight)),
  clogit_several = likelihood(clogit(several ~ pred + age + site + strata(set), d, control = tight)),
  negbin = c(likelihood(negbin), theta = negbin$theta, deviance = deviance(negbin)),
  linear = of(lm(y ~ pred + age, d, weights = w), llf = as.numeric(logLik(lm(y ~ pred + age, d, weights = w))),
              aic = AIC(lm(y ~ pred + age, d, weights = w))),
  poisson = likelihood(glm(count ~ pred + age, poisson, d, control = fine)),
  survey = surveyed(svyglm(y ~ pred + age + site, design)),
  survey_domain = surveyed(svyglm(y ~ pred + gappy, design)),
  survey_logit = surveyed(svyglm(case ~ pred + age, design, family = quasibinomial, control = fine)),
  survey_rows = surveyed(svyglm(y ~ pred + age, svydesign(~1, weights = ~w, data = d))),
  survey_cox = hazards(svycoxph(Surv(time, event) ~ pred + age, design, control = tight)),
  survey_block = of(block, pvalue = as.numeric(regTermTest(block, ~pred + I(pred^2))$p))
)

imputed <- lapply(1:5, function(i) transform(d, age = d[[paste0("age", i)]]))
each <- function(fit) as.mira(lapply(imputed, fit))
pooled <- function(fit) {
  p <- pool(each(fit))
  c(as.list(p$pooled[c("estimate", "df", "fmi")]), std_error = list(sqrt(p$pooled$t)), pvalue = list(summary(p)$p.value))
}
pooling <- list(
  linear = pooled(function(x) lm(y ~ pred + age + site, x)),
  logit = pooled(function(x) glm(case ~ pred + age + site, binomial, x, control = fine)),
  cox = pooled(function(x) coxph(Surv(time, event) ~ pred + age + site, x, control = tight)),
  block = as.numeric(D1(each(function(x) lm(y ~ pred + I(pred^2) + age, x)), each(function(x) lm(y ~ age, x)))$result)
)

three <- c("pred", "age + site", "pred + age + site")
over <- function(left, measure) sapply(three, function(x) measure(as.formula(paste(left, "~", x))), USE.NAMES = FALSE)
harrell <- function(f) concordance(coxph(f, d, control = tight))$concordance
checked <- val.prob(d$risk, d$case, pl = FALSE)
measures <- list(
  auc = over("case", function(f) as.numeric(auc(d$case, round(fitted(glm(f, binomial, d, control = fine)), 12), quiet = TRUE))),
  nagelkerke = over("case", function(f) lrm(f, d, eps = 1e-10)$stats[["R2"]]),
  brier = over("case", function(f) lrm(f, d, eps = 1e-10)$stats[["Brier"]]),
  ordinal_nagelkerke = over("grade", function(f) lrm(f, d, eps = 1e-10)$stats[["R2"]]),
  concordance = over("Surv(time, event)", harrell),
  raw_weighted = concordance(Surv(start, time, event) ~ pred + strata(site), d, weights = k, reverse = TRUE)$concordance,
  raw_ordinal = concordance(grade ~ pred, d)$concordance,
  raw_matched = concordance(several ~ pred + strata(set), d)$concordance,
  calibration = as.list(checked[c("Intercept", "Slope", "Brier", "C (ROC)")]),
  cox_slope = unname(coef(coxph(Surv(time, event) ~ pred, d, control = tight))),
  risk_by_8 = as.numeric(1 - summary(survfit(coxph(Surv(time, event) ~ pred + age + strata(site), d, control = tight), d[1:6, ]), times = 8)$surv),
  survival_at_8 = summary(survfit(Surv(time, event) ~ 1, d), times = 8)$surv
)
write_json(list(fits = fits, pooling = pooling, measures = measures), "clinical.json", digits = 12, auto_unbox = TRUE)
