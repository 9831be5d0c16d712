# Writes familiar.json. Run it from this directory.
suppressMessages({library(survival); library(splines); library(sandwich); library(mice); library(jsonlite)})
d <- read.csv("../outcomes/clinical.csv")
new <- data.frame(pred = c(-1, 2), age = c(40, 70), site = sort(unique(d$site))[1:2])
line <- lm(y ~ pred + age + site, d)
cox <- coxph(Surv(time, event) ~ pred + age + site, d)
logistic <- glm(case ~ pred + age + site, binomial, d)
spline <- anova(line, update(line, . ~ . - age + ns(age, 4)))
quasi <- anova(glm(count ~ pred, quasipoisson, d), glm(count ~ pred + age + site, quasipoisson, d), test = "F")
survival <- anova(update(cox, . ~ . - age - site), cox)
# The tests make the same three stand-ins for imputations.
copies <- lapply(1:3, function(m) transform(d, age = age + 5 * sin(m * seq_along(age))))
large <- as.mira(lapply(copies, function(x) lm(y ~ pred + age + site, x)))
small <- as.mira(lapply(copies, function(x) lm(y ~ pred, x)))
write_json(list(
  bic = list(gaussian = BIC(line), binomial = BIC(logistic), cox = BIC(cox),
             negbin = BIC(MASS::glm.nb(count ~ pred + age + site, d)),
             ordinal = BIC(MASS::polr(ordered(grade) ~ pred + age + site, d)),
             multinomial = BIC(nnet::multinom(grade ~ pred + age + site, d, trace = FALSE, reltol = 1e-12)),
             clogit = BIC(clogit(several ~ pred + age + site + strata(set), d))),
  covariance = list(cox = vcov(cox), HC3 = vcovHC(logistic, "HC3"),
                    pooled = Reduce(`+`, lapply(large$analyses, vcov)) / 3 +
                      4 / 3 * cov(t(sapply(large$analyses, coef)))),
  anova = list(spline = c(spline$Df[2], spline$F[2], spline$`Pr(>F)`[2]),
               quasipoisson = c(quasi$Df[2], quasi$F[2], quasi$`Pr(>F)`[2]),
               cox = c(survival$Df[2], survival$Chisq[2], survival$`Pr(>|Chi|)`[2]),
               pooled = D1(large, small)$result[1, c(2, 1, 4)]),
  observation = predict(line, new, interval = "prediction")[, 2:3]
), "familiar.json", digits = 12, auto_unbox = TRUE)
