# Writes validation.json: R's answers on real data. Run it in this folder.
suppressMessages({
  library(survival); library(splines); library(rms); library(pROC); library(metafor)
  library(survey); library(riskRegression); library(jsonlite)
})
fine <- glm.control(1e-13, 100)
wald <- function(fit, name) unname(coef(fit)[name] + c(0, -1, 1) * qnorm(0.975) * sqrt(vcov(fit)[name, name]))
distances <- function(gaps) c(mean(gaps), unname(quantile(gaps, 0.9)))

# Death in flchain, with the year of the sample as the centre.
d <- transform(flchain, lp = -10.5 + 0.13 * age + 0.6 * log(kappa + lambda))
d$pred <- plogis(d$lp)
log_ratio <- function(x) {
  ratio <- svyratio(~death, ~pred, svydesign(~1, weights = ~1, data = x))
  unname(c(log(coef(ratio)), SE(ratio) / coef(ratio)))
}
large <- function(x) glm(death ~ offset(lp), binomial, x, control = fine)
estimate <- function(fit, row) unname(summary(fit)$coefficients[row, 1:2])
in_centre <- list(
  effect = function(x) estimate(glm(death ~ pred + sex, binomial, x, control = fine), "pred"),
  auc = function(x) {
    curve <- roc(x$death, x$pred, direction = "<", quiet = TRUE)
    area <- as.numeric(curve$auc)
    c(qlogis(area), sqrt(var(curve) * nrow(x) / (nrow(x) - 1)) / (area * (1 - area)))
  },
  in_the_large = function(x) estimate(large(x), 1),
  slope = function(x) estimate(glm(death ~ lp, binomial, x, control = fine), "lp"),
  observed_expected = log_ratio
)
back <- list(effect = exp, auc = plogis, in_the_large = identity, slope = identity, observed_expected = exp)
pooled <- function(name) {
  each <- sapply(split(d, d$sample.yr), in_centre[[name]])
  fit <- rma(each[1, ], sei = each[2, ], test = "knha", control = list(threshold = 1e-12, stepadj = 0.5, maxiter = 1e4))
  new <- predict(fit, pi.type = "riley")
  c(back[[name]](c(new$pred, new$ci.lb, new$ci.ub, new$pi.lb, new$pi.ub)), sqrt(fit$tau2), fit$I2 / 100, fit$QEp)
}
d$tenth <- cut(d$pred, quantile(d$pred, 0:10 / 10), labels = FALSE, include.lowest = TRUE)
tenths <- function(part) unname(summary(glm(d$death ~ d$sex + part, binomial, control = fine))$coefficients[-(1:2), ])
ratio <- log_ratio(d)
curves <- lapply(d[c("pred", "age")], function(x) roc(d$death, x, direction = "<", quiet = TRUE))
binary <- list(
  in_the_large = wald(large(d), 1),
  observed_expected = exp(ratio[1] + c(0, -1, 1) * qt(0.975, nrow(d) - 1) * ratio[2]),
  distances = distances(abs(fitted(glm(death ~ ns(lp, 3), binomial, d, control = fine)) - d$pred)),
  meta = sapply(names(in_centre), pooled, simplify = FALSE),
  tenths = tenths(factor(d$tenth)),
  against_middle = tenths(relevel(factor(replace(d$tenth, d$tenth == 6, 5)), "5")),
  events = as.numeric(tapply(d$death, d$tenth, sum)),
  delong = c(curves$pred$auc - curves$age$auc, roc.test(curves$pred, curves$age)$conf.int)
)

# Harrell's optimism of a gain from five columns, in 200 rows.
optimism <- function(formula) {
  set.seed(1)
  rms::validate(lrm(formula, MASS::Pima.tr, x = TRUE, y = TRUE), B = 2000)[c("Dxy", "B"), "optimism"] / c(2, 1)
}
binary$optimism <- unname(optimism(type ~ npreg + bp + skin + bmi + ped + glu + age) - optimism(type ~ glu + age))

# Recurrence by day 1,500 in gbsg. A censoring comes after the events that it ties with.
g <- transform(gbsg, time = rfstime + 0.25 * (status == 0), hr = exp(0.45 * log(nodes) - 0.2 * log1p(pgr)))
g$pred <- 1 - exp(-0.7 * g$hr)
horizon <- 1500.5
scores <- Score(list(g$pred, g$nodes / 60), Surv(time, status) ~ 1, g, times = horizon, null.model = FALSE)
case <- g$status == 1 & g$time <= horizon
control <- g$time > horizon
at_horizon <- function(uncensored) {
  w <- (case | control) / uncensored
  called <- g$pred >= 0.4
  column <- log(-log(1 - g$pred))
  fit <- function(formula) glm(formula, quasibinomial("cloglog"), weights = w, control = fine)
  list(
    raw_auc = sum(outer(w * case, w * control) * (sign(outer(g$pred, g$pred, "-")) + 1) / 2) / sum(w * case) / sum(w * control),
    raw_brier = weighted.mean((case - g$pred)^2, w),
    raw_sensitivity = weighted.mean(called, w * case),
    raw_specificity = weighted.mean(!called, w * control),
    raw_net_benefit = weighted.mean(called * (case - control * 0.4 / 0.6), w),
    observed_expected = weighted.mean(case, w) / mean(g$pred),
    in_the_large = unname(coef(fit(case ~ offset(column)))),
    ici = mean(abs(fitted(fit(case ~ ns(column, 3))) - g$pred))
  )
}
lost <- Surv(g$time, g$status == 0 & g$time <= horizon)
curve <- survfit(lost ~ 1)
observed <- summary(survfit(Surv(time, status) ~ 1, g), times = horizon)
timed <- list(
  km = at_horizon(stepfun(curve$time, c(1, curve$surv))(g$time)),
  confounds = at_horizon(exp(-predict(coxph(lost ~ age + hormon, g, eps = 1e-11), type = "expected"))),
  auc = unlist(scores$AUC$score[1, c("AUC", "se")], use.names = FALSE),
  brier = scores$Brier$score$Brier[1],
  auc_difference = -unlist(scores$AUC$contrasts[1, c("delta.AUC", "upper", "lower")], use.names = FALSE),
  greenwood = observed$std.err / (1 - observed$surv),
  slope = unname(coef(coxph(Surv(time, status) ~ log(hr), g, eps = 1e-11))),
  follow_up = unname(quantile(survfit(Surv(time, 1 - status) ~ 1, g), 0.5)$quantile)
)

# Whether the slope differs by period, in a made-up design whose sampling units hold every period.
d <- transform(d, unit = seq_len(nrow(d)) %% 40, period = factor(pmin(sample.yr, 1998)))
design <- svydesign(~unit, strata = ~I(unit %% 10), weights = ~flc.grp, data = d)
crossed <- svyglm(death ~ period * (pred + sex), design, family = quasibinomial, control = fine)
survey <- list(wald = as.numeric(regTermTest(crossed, ~period:pred, df = Inf)$chisq), df = degf(design))

write_json(list(binary = binary, timed = timed, survey = survey), "validation.json", digits = 12, auto_unbox = TRUE)
