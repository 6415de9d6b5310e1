"""Special functions of scalars. `SPECIAL` holds those that the model language can call by name."""

from ppl.jit import Kernel
from ppl.kernels.special.counts import hyper_mode, log_beta_binomial_cdf, log_hyper_sum
from ppl.kernels.special.gamma import digamma, loggam, trigamma
from ppl.kernels.special.incomplete import (
    log1mexp,
    log_beta_cdf,
    log_gamma_p,
    log_gamma_q,
    log_t_cdf,
)
from ppl.kernels.special.noncentral import (
    log_noncentral_gamma_p,
    log_noncentral_gamma_pdf,
    log_noncentral_gamma_q,
    log_noncentral_t_cdf,
    log_noncentral_t_pdf,
)
from ppl.kernels.special.normal import log_phi, normal_quantile, phi, probit

SPECIAL: dict[str, Kernel] = {
    function.name: function
    for function in (
        digamma,
        hyper_mode,
        log1mexp,
        log_beta_binomial_cdf,
        log_beta_cdf,
        log_gamma_p,
        log_gamma_q,
        log_hyper_sum,
        log_noncentral_gamma_p,
        log_noncentral_gamma_pdf,
        log_noncentral_gamma_q,
        log_noncentral_t_cdf,
        log_noncentral_t_pdf,
        log_phi,
        log_t_cdf,
        loggam,
        normal_quantile,
        phi,
        probit,
        trigamma,
    )
}
