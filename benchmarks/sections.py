"""The tables that `python -m benchmarks` makes, and the commands that make them.

To add one, list its commands here. Each prints rows of a Markdown table. Then put the
table's header on a page of docs/, between the lines `<!-- table: NAME -->` and
`<!-- end -->`. A row joins the chart if it has a ratio in bold, such as **4.2×**.
"""

RATE = "python -m benchmarks.regression.rate"
EVERYDAY = "python -m benchmarks.regression.everyday"
BRMS = "python -m benchmarks.regression.beside_brms"
GAUSSIAN = "python -m benchmarks.gaussian.versus_libraries --row"
WHOLE = "python -m benchmarks.models.whole"
POSTERIORDB = (
    "kidiq earnings diamonds kilpisjarvi_mod eight_schools gp_pois_regr garch "
    "low_dim_gauss_mix"
)

SECTIONS = {
    "twelve": [f"{EVERYDAY} twelve"],
    "command": [f"{EVERYDAY} command"],
    "slopes": ["python -m benchmarks.regression.slopes"],
    "brms_terms": [f"{BRMS} smooths residuals --limit 120"],
    "brms_families": [f"{BRMS} families ordinal survival monotonic --limit 120"],
    "brms_nonlinear": [f"{BRMS} nonlinear responses missing --limit 120"],
    "missing_growth": ["python -m benchmarks.regression.missing_growth"],
    "glm": [f"{RATE} glm"],
    "multilevel": [f"{RATE} contraception verbagg", f"{RATE} insteval --runs 1"],
    "unseen": [f"{RATE} unseen"],
    "held_out": [f"{RATE} held_out"],
    "structures": [f"{RATE} structures"],
    "families": [f"{RATE} families"],
    "bym2": [f"{RATE} fields"],
    "new_york": ["python -m benchmarks.regression.new_york"],
    "related": [f"{RATE} related tiny_groups --runs 1"],
    "models": [f"{RATE} {POSTERIORDB}"],
    "sample_whole": [f"{WHOLE} {POSTERIORDB} lynx_and_hares geyser lake_huron esoph"],
    "sample_flow": ["python -m benchmarks.models.tall"],
    "pymc": [f"{RATE} --method pymc kidiq diamonds"],
    "hard": [
        "python -m benchmarks.models.hard funnel banana eight_schools --limit 180"
    ],
    "agreement": [
        "python -m benchmarks.regression.agree sleepstudy cbpp radon grouseticks "
        "traffic inflated_binomial hurdle_poisson lognormal weibull tobit dispersion"
    ],
    "quantiles": ["python -m benchmarks.regression.quantiles"],
    "quantile_bands": [
        "python -m benchmarks.regression.quantiles --bands --repeats 30"
    ],
    "bands": ["python -m benchmarks.regression.bands"],
    "loo_refits": ["python -m benchmarks.regression.loo_refits"],
    "optimism": ["python -m benchmarks.regression.optimism"],
    "evidence": ["python -m benchmarks.evidence"],
    "traps": ["python -m benchmarks.regression.traps usual"],
    "more_traps": [
        "python -m benchmarks.regression.traps families terms --problems 10"
    ],
    "sixty": ["python -m benchmarks.regression.sixty"],
    "special": ["taskset -c 0 python -m benchmarks.special"],
    "brms_examples": ["python -m benchmarks.regression.brms_examples"],
    "cores": ["python -m benchmarks.regression.cores"],
    "growth": ["python -m benchmarks.regression.growth"],
    "fields": ["python -m benchmarks.regression.fields bym2 ar1"],
    "many_fits": ["python -m benchmarks.regression.many_fits"],
    "each": ["python -m benchmarks.regression.each"],
    "large": ["python -m benchmarks.regression.large"],
    "features": ["python -m benchmarks.features"],
    "million": ["python -m benchmarks.regression.million summaries"],
    "census": ["python -m benchmarks.regression.million census"],
    "thesis": [f"{RATE} thesis --method orthogonal_gibbs --runs 1"],
    "thesis_skewed": [
        "python -m benchmarks.thesis.skewed ordinary separated rare total"
    ],
    "thesis_blocks": [
        "python -m benchmarks.thesis.blocks 5:hamiltonian 1:hamiltonian 1:slice"
    ],
    "gaussian": [
        f"{GAUSSIAN} {case} --repeat 3"
        for case in [
            *("dense 10", "dense 1000", "dense 3000 --draws 100"),
            *("proper 30 30", "lattice 30 30", "proper 100 100"),
            *("proper 300 300", "lattice 300 300", "matern 300 300"),
            *("scattered 300 300", "proper 1000 1000", "lattice 1000 1000"),
        ]
    ],
    "flows": ["python -m benchmarks.flows.compare"],
    "integral": [
        "python -m benchmarks.flows.kernels integral",
        "python -m benchmarks.flows.kernels integral-large",
    ],
    "inverse": ["python -m benchmarks.flows.kernels inverse"],
}

GROUPS = {
    "The seven that were tuned on": ["glm", "multilevel"],
    "Ten as their textbooks state them": ["unseen"],
    "Three more GLMs": ["held_out"],
    "Group structures": ["structures"],
    "Other families, the horseshoe and BYM2": ["families", "bym2"],
    "posteriordb, as NumPyro models": ["models"],
}
"""The rows of the summary and the parts of the chart, and their tables."""
