# Writes the stored values that the mixtures and the posterior are tested against.
# Run in this folder, with flexmix, JAGS and rjags installed: Rscript make_reference.R
library(flexmix)
library(rjags)
set.seed(1)

mixtures <- list(
  apart = c(rpois(3000, 0.4), rpois(2000, 8)),
  close = c(rpois(4000, 1), rpois(1000, 4)),
  three = c(rpois(2500, 0.5), rpois(1500, 9), rpois(1000, 30)),
  overdispersed = c(rnbinom(3000, mu = 1.5, size = 2), rnbinom(2000, mu = 25, size = 5))
)
# flexmix ships no negative binomial, so it gets a driver whose M-step is a direct search.
negative_binomial <- new("FLXMC", weighted = TRUE, formula = . ~ ., name = "negative binomial")
negative_binomial@fit <- function(x, y, w, ...) {
  mean <- weighted.mean(y, w)
  likelihood <- function(s) sum(w * dnbinom(y, mu = mean, size = exp(s), log = TRUE))
  size <- exp(optimize(likelihood, c(-5, 10), maximum = TRUE, tol = 1e-8)$maximum)
  new("FLXcomponent", parameters = list(mean = mean, size = size), df = 2,
      logLik = function(x, y) dnbinom(y, mu = mean, size = size, log = TRUE),
      predict = function(x) mean)
}
counts <- fits <- NULL
for (case in names(mixtures)) {
  y <- mixtures[[case]]
  k <- if (case == "three") 3 else 2
  overdispersed <- case == "overdispersed"
  fit <- flexmix(y ~ 1, cluster = cut(rank(y, ties.method = "first"), k, labels = FALSE),
                 model = if (overdispersed) negative_binomial else FLXMCmvpois(),
                 control = list(tolerance = 1e-14, iter.max = 20000))
  values <- matrix(parameters(fit), ncol = k)
  counts <- rbind(counts, data.frame(case, as.data.frame(table(count = y), responseName = "frequency")))
  fits <- rbind(fits, data.frame(case, weight = prior(fit), mean = values[1, ],
                                 size = if (overdispersed) values[2, ] else Inf,
                                 log_likelihood = as.numeric(logLik(fit))))
}
write.csv(counts, "mixture_counts.csv", row.names = FALSE, quote = FALSE)
write.csv(fits, "flexmix.csv", row.names = FALSE, quote = FALSE)

regions <- list(
  list(x = c(50, 44), y = c(20, 27), c = 1), list(x = c(5, 4), y = c(0, 0), c = 1),
  list(x = 3, y = 0, c = 1), list(x = c(6, 2, 9), y = c(2, 0, 7), c = 0.4),
  list(x = c(10, 12), y = c(60, 41), c = 1.5), list(x = c(300, 410), y = c(3, 9), c = 0.3),
  list(x = c(3, 8, 2, 5, 4, 7), y = c(4, 9, 1, 3, 8, 6), c = 2.5), list(x = c(0, 7), y = c(3, 1), c = 1)
)
posteriors <- NULL
for (data in regions) {
  seeds <- lapply(1:4, function(seed) list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = seed))
  model <- jags.model("hierarchy.bug", c(data, K = length(data$x)), seeds, 4, 5000, quiet = TRUE)
  level <- unlist(coda.samples(model, "level", 150000, progress.bar = "none"))
  posteriors <- rbind(posteriors, data.frame(
    mspi = paste(data$x, collapse = " "), hpaii = paste(data$y, collapse = " "), size_factor = data$c,
    level = mean(level), std = sd(level), lower = quantile(level, 0.025), upper = quantile(level, 0.975)))
}
write.csv(format(posteriors, digits = 5), "jags.csv", row.names = FALSE, quote = FALSE)
