"""Names that people bring from R, Stan, NIMBLE and textbooks, and what to write in their place."""

_NORMAL = "write dnorm(mean, precision), where the precision is 1 / sd^2"
_INVERSE_GAMMA = "give the reciprocal a dgamma: tau ~ dgamma(a, b), then variance <- 1 / tau"
_INVERSE_WISHART = "give the inverse a dwish: P[,] ~ dwish(R[,], k), then V <- inverse(P)"
_CAUCHY = "write dt(location, 1 / scale^2, 1)"
_LOGISTIC = "the inverse of logit is ilogit(a)"
_LARGE = "leave a bound blank, as in T(0, ); a flat prior is dflat()"

DISTRIBUTIONS = {
    **dict.fromkeys(("normal", "rnorm", "N"), _NORMAL),
    **dict.fromkeys(("cauchy", "dcauchy"), _CAUCHY),
    **dict.fromkeys(("inv_gamma", "dinvgamma", "digamma"), _INVERSE_GAMMA),
    **dict.fromkeys(("inv_wishart", "dinvwish", "diwish"), _INVERSE_WISHART),
    **dict.fromkeys(("dmvnorm", "multi_normal"), "write dmnorm.vcov(mean[], covariance[,])"),
    "gamma": "write dgamma(shape, rate)",
    "uniform": "write dunif(lower, upper)",
    "bernoulli": "write dbern(probability)",
    "binomial": "write dbin(probability, trials)",
    "poisson": "write dpois(mean)",
    "dlaplace": "write ddexp(mean, rate)",
    "dhalfnorm": "write dnorm(0, precision) T(0, )",
    "dhalfflat": "write dflat() T(0, )",
    "dconstraint": "write ok ~ dbern(condition), with ok = 1 in the data",
    "dcar_normal": "write car.normal(adj[], weights[], num[], precision)",
}

FUNCTIONS = {
    **dict.fromkeys(("plogis", "invlogit", "inv.logit", "inv_logit", "expit"), _LOGISTIC),
    **dict.fromkeys(("pnorm", "iprobit", "Phi"), "the standard normal cdf is phi(z)"),
    **dict.fromkeys(("nrow", "ncol"), "write size <- dim(A), then size[1] or size[2]"),
    **dict.fromkeys(("ceiling", "ceil"), "write -floor(-a)"),
    "qlogis": "the log odds are logit(p)",
    "qnorm": "the standard normal quantile is probit(p)",
    "lgamma": "write loggam(a)",
    "gamma": "write exp(loggam(a))",
    "lfactorial": "write logfact(n)",
    "factorial": "write exp(logfact(n))",
    "choose": "write exp(log_choose(n, k))",
    "log10": "write log(a) / log(10)",
    "ln": "write log(a)",
    "var": "write sd(values)^2",
    "solve": "write inverse(A), for a symmetric positive definite A",
    "det": "write exp(logdet(A)), for a symmetric positive definite A",
    "round": "to round to d decimals, write dround(a, d)",
    "rnorm": "a random number is a node of its own: z ~ dnorm(mean, precision)",
}

VARIABLES = {
    **dict.fromkeys(("pi", "Pi"), "define it: pi <- 4 * arctan(1)"),
    **dict.fromkeys(("TRUE", "FALSE"), "write 1 for true and 0 for false"),
    **dict.fromkeys(("Inf", "inf"), _LARGE),
    "NA": "a cell that the model does not define is NA already; leave out this statement",
}
