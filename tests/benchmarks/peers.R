# The peers' side of the benchmarks. Each task reads and writes files in the working directory.

timed <- function(expression) {
  seconds <- system.time(result <- expression)[["elapsed"]]
  cat("\nSECONDS", seconds, "\n")
  invisible(result)
}
load <- function(package) suppressMessages(library(package, character.only = TRUE))
read_matrix <- function(name) as.matrix(read.csv(paste0(name, ".csv"), check.names = FALSE))
read_bsseq <- function() {
  sites <- read.csv("sites.csv")
  BSseq(chr = sites$chrom, pos = sites$pos, M = read_matrix("mc"), Cov = read_matrix("total"),
        sampleNames = colnames(read_matrix("mc")))
}

tasks <- list(
  flexmix = function() {
    load("flexmix")
    y <- scan("counts.txt", quiet = TRUE)
    start <- 1 + (y > mean(y))
    drivers <- list(FLXMCmvpois(), FLXMRglm(family = "poisson"))
    fits <- lapply(drivers, function(driver) timed(flexmix(y ~ 1, cluster = start, model = driver)))
    write(format(max(sapply(fits, logLik)), digits = 15), "log_likelihood.txt")
  },
  jags = function() {
    load("rjags")
    regions <- split(read.csv("tags.csv"), ~region)
    timed(for (tags in regions) {
      data <- list(x = tags$mspi, y = tags$hpaii, c = 1, K = nrow(tags))
      model <- jags.model("hierarchy.bug", data, n.chains = 3, n.adapt = 500, quiet = TRUE)
      coda.samples(model, "level", 500, progress.bar = "none")
    })
  },
  bsmooth = function() {
    load("bsseq")
    counts <- read_bsseq()
    settings <- list(default = c(70, 1000), narrow = c(20, 250))
    for (name in names(settings)) {
      fit <- timed(BSmooth(counts, ns = settings[[name]][1], h = settings[[name]][2],
                           BPPARAM = BiocParallel::MulticoreParam(2)))
      write.csv(as.matrix(getMeth(fit)), paste0(name, ".csv"), row.names = FALSE)
    }
  },
  read_bismark = function() {
    load("bsseq")
    timed(read.bismark(Sys.glob("*.cov.gz"), strandCollapse = FALSE,
                       BPPARAM = BiocParallel::MulticoreParam(2)))
  },
  dss_regions = function() {
    load("DSS")
    counts <- read_bsseq()
    groups <- split(sampleNames(counts), read.csv("design.csv")$group)
    timed(callDMR(DMLtest(counts, groups[[1]], groups[[2]], smoothing = TRUE, ncores = 2)))
  },
  edger = function() {
    load("edgeR")
    design <- read.csv("design.csv", stringsAsFactors = TRUE)
    model <- model.matrix(~., design)
    for (name in Sys.glob("reads*.csv")) {
      counts <- DGEList(as.matrix(read.csv(name)))
      timed({
        counts <- calcNormFactors(counts)
        counts <- estimateDisp(counts, model)
        quasi <- glmQLFTest(glmQLFit(counts, model), coef = ncol(model))$table
      })
      ratio <- glmLRT(glmFit(counts, model), coef = ncol(model))$table
      write.csv(data.frame(quasi = quasi$PValue, ratio = ratio$PValue, log2_fold = ratio$logFC),
                sub("reads", "edger", name), row.names = FALSE)
    }
  },
  dss = function() {
    load("DSS")
    counts <- read_bsseq()
    design <- read.csv("design.csv", stringsAsFactors = TRUE)
    report <- function(test, pvalue, name) {
      write.csv(data.frame(site = paste0(test$chr, ":", test$pos), pvalue), name, row.names = FALSE)
    }
    test <- timed({
      fit <- DMLfit.multiFactor(counts, design, ~.)
      DMLtest.multiFactor(fit, coef = 2)
    })
    report(test, test$pvals, "multifactor.csv")
    groups <- split(sampleNames(counts), design$group)
    test <- timed(DMLtest(counts, groups[[1]], groups[[2]], smoothing = FALSE, ncores = 2))
    report(test, test$pval, "dmltest.csv")
  }
)
tasks[[commandArgs(TRUE)]]()
